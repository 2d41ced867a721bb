"""An output file that appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def check(path: Path, inputs: list[Path | str]) -> None:
    """Before any work is done."""
    if any(path.exists() and os.path.exists(given) and path.samefile(given) for given in inputs):
        raise ValueError(f"{path}: is an input, which the result would replace; choose another --output")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise ValueError(f"{path}: exists, and is not a file that may be replaced")


@contextmanager
def replacing(path: Path, least_bytes: int) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the `with` block succeeds."""
    target = path.resolve()
    if least_bytes > (free := shutil.disk_usage(target.parent).free):
        raise ValueError(
            f"{path}: the result needs {least_bytes / 2**30:,.1f} GiB, "
            f"and the disk has {free / 2**30:,.1f} GiB free"
        )
    try:
        with ExitStack() as stack:
            for number in _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
                # One that is ignored, as under nohup, stays so.
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix=".torchpairwise-", dir=target.parent)
            )
            partial = Path(folder, "partial")
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
    except OSError as error:
        raise OSError(f"{path}: {error.strerror or error}") from None
