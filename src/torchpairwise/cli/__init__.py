"""The `torchpairwise` command.

commands/   a file for each subcommand: a docstring for its help, `add_arguments(parser)`, `run(options)`
job         what knn, pairs and matrix share, with `arguments`, and `ranks` under torchrun
samples     reads a file, through `tables` and `delimited`
writers     writes one to its `destination`, through `table_writers` and `heat_map`
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

COMMANDS = (
    "knn",
    "pairs",
    "matrix",
    "list",
    "explain",
    "sdk",
    "bazel",
)
# What users can put right, and so read as one line. Anything else is our fault, and keeps its traceback.
USER_ERRORS = (ValueError, TypeError, OSError, MemoryError)
INTERRUPTED, CLOSED_PIPE = 130, 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("torchpairwise", description="Compare everything with everything.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        command = importlib.import_module(f"{__name__}.commands.{name}")
        description = command.__doc__ or ""
        subparser = subparsers.add_parser(name, help=description.partition("\n")[0], description=description)
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and give its exit status."""
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except KeyboardInterrupt:
        print("torchpairwise: interrupted", file=sys.stderr)
        return INTERRUPTED
    except ModuleNotFoundError as error:
        print(f"torchpairwise: this needs {error.name}; install torchpairwise-jit[cli]", file=sys.stderr)
        return 1
    except USER_ERRORS as error:
        print("torchpairwise:", *str(error).splitlines(), file=sys.stderr)
        return 1
    return 0
