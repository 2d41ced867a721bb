"""Streams a result to the file that the output's ending asks for."""

from __future__ import annotations

import argparse
import importlib
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from . import destination

# Arrays by name, which the next chunk continues along their first axis.
Chunk = dict[str, np.ndarray]
# The ids of the samples and of the references: Arrow arrays, or None where the row numbers serve.
Labels = tuple[Any, Any]


class Result(NamedTuple):
    chunks: Iterator[Chunk]  # at least one, which may be empty
    labels: Labels
    # From a chunk, the length of those before it and the labels, to named columns.
    tabulate: Callable[[Chunk, int, Labels], list[tuple[str, Any]]]
    least_bytes: int = 0
    shape: tuple[int, int] | None = None  # of a matrix


def named(ids: Any, indices: np.ndarray) -> Any:
    return indices if ids is None else ids.take(indices)


class _GrowingArray:
    """A .npy file that is written in pieces. NumPy pads the header so that the first axis can grow."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.length = file, 0

    def append(self, piece: np.ndarray) -> None:
        self.length += len(piece)
        header = {
            "descr": np.lib.format.dtype_to_descr(piece.dtype),
            "fortran_order": False,
            "shape": (self.length, *piece.shape[1:]),
        }
        self.file.seek(0)
        np.lib.format.write_array_header_1_0(self.file, header)
        self.file.seek(0, 2)
        self.file.write(np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data)


def npy(result: Result, file: IO[bytes], _: argparse.Namespace) -> None:
    array = _GrowingArray(file)
    for chunk in result.chunks:
        first, *others = chunk.values()
        fields = [(name, values.dtype) for name, values in chunk.items()]
        array.append(np.rec.fromarrays([first, *others], dtype=fields) if others else first)


def npz(result: Result, file: IO[bytes], _: argparse.Namespace) -> None:
    with ExitStack() as stack:
        # A zip file takes one member at a time, so the arrays grow beside it.
        arrays: dict[str, _GrowingArray] = {}
        for chunk in result.chunks:
            for name, values in chunk.items():
                if name not in arrays:
                    spool = stack.enter_context(tempfile.TemporaryFile(dir=Path(file.name).parent))
                    arrays[name] = _GrowingArray(spool)
                arrays[name].append(values)
        archive = stack.enter_context(zipfile.ZipFile(file, "w"))
        for name, array in arrays.items():
            array.file.seek(0)
            with array.file, archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                shutil.copyfileobj(array.file, member, 2**22)
        for name, ids in zip(("ids", "reference_ids"), result.labels, strict=True):
            if ids is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.array(["" if value is None else value for value in ids.to_pylist()]))


# Each ending's module and function. Arrow and Matplotlib are slow to import, so only their formats do.
_WRITERS = {
    ".npy": ("writers", "npy"),
    ".npz": ("writers", "npz"),
    ".parquet": ("table_writers", "parquet"),
    ".csv": ("table_writers", "delimited"),
    ".tsv": ("table_writers", "delimited"),
    ".png": ("heat_map", "draw"),
}


def _imported(module: str, function: str) -> Any:
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)


def writer_for(options: argparse.Namespace, can_draw: bool) -> Callable[[Result], None]:
    path = options.output
    if path is None:
        show: Callable[[Result], None] = _imported("table_writers", "show")
        return show
    ending, endings = path.suffix.lower(), [ending for ending in _WRITERS if can_draw or ending != ".png"]
    if ending not in endings:
        raise ValueError(f"{path}: the name must end in one of {', '.join(endings)}")
    inputs = [options.samples, options.references, *(value for _, value in options.option)]
    destination.check(path, [given for given in inputs if given])
    write = _imported(*_WRITERS[ending])

    def write_file(result: Result) -> None:
        with destination.replacing(path, 0 if ending == ".png" else result.least_bytes) as file:
            write(result, file, options)

    return write_file
