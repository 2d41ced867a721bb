"""Say where a metric, or a module, function or operator of PyTorch's, is implemented."""

from __future__ import annotations

import argparse

from ...api.explanation import explain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="such as rbf, torch.nn.NLLLoss or aten::cdist")
    parser.add_argument("--device", help="for a metric: the device to choose a back end for (default: cpu)")
    parser.add_argument("--code", action="store_true", help="for a metric: also print the generated code")


def run(options: argparse.Namespace) -> None:
    print(explain(options.name, device=options.device, code=options.code))
