"""The command as a process: the installed script, `python -m torchpairwise`, and what torchrun starts."""

import gc
import sys

from .cli import main


def run() -> None:
    # Spares the collector its walks over all of PyTorch, which cost a short run a tenth of its time.
    gc.freeze()
    sys.exit(main())


if __name__ == "__main__":
    run()
