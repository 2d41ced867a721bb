"""Print the Bazel repository rule, to keep in a workspace as torchpairwise.bzl."""

from __future__ import annotations

import argparse

from ...cpp import FOLDER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(options: argparse.Namespace) -> None:
    print((FOLDER / "bazel" / "torchpairwise.bzl").read_text("utf-8"), end="")
