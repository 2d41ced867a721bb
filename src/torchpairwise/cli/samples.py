"""A file of samples, whatever its format."""

from __future__ import annotations

import argparse
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ..streaming.inputs import as_tensor

_VALUES_PER_CHECK = 2**22


def _array_place(row: int, column: int | None) -> str:
    return f"row {row}{'' if column is None else f', column {column}'} (counting from 0)"


class Samples(NamedTuple):
    values: Tensor  # [N, ...], which may map a file larger than memory
    ids: Any = None  # an Arrow array
    columns: Sequence[str] = ()  # the features' names in a header
    place: Callable[[int, int | None], str] = _array_place


def _of_array(array: np.ndarray) -> Samples:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"must hold real numbers, got dtype {array.dtype}")
    return Samples(as_tensor(array, "the array"))


def _npy(path: Path, *_: Any) -> Samples:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"is not a complete .npy file of numbers ({error})") from None
    return _of_array(array)


def _chosen(names: Sequence[str], options: argparse.Namespace) -> str:
    name: str = names[0] if options.tensor is None and len(names) == 1 else options.tensor
    if name not in names:
        raise ValueError(f"holds the tensors {listing(names)}; choose one with --tensor")
    return name


def _npz(path: Path, options: argparse.Namespace, _: Any) -> Samples:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return _of_array(np.asarray(archive[_chosen(archive.files, options)]))
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"is not a complete .npz file ({error})") from None


def _safetensors(path: Path, options: argparse.Namespace, _: Any) -> Samples:
    import safetensors

    try:
        with safetensors.safe_open(path, "pt") as file:
            name = _chosen(file.keys(), options)
            return Samples(as_tensor(file.get_tensor(name), name))
    except safetensors.SafetensorError as error:
        raise ValueError(f"is not a complete .safetensors file ({error})") from None


def _table(path: Path, options: argparse.Namespace, columns: Sequence[str]) -> Samples:
    from .tables import read_table

    return read_table(path, options, columns)


_READERS = {
    ".npy": _npy,
    ".npz": _npz,
    ".safetensors": _safetensors,
    **dict.fromkeys((".parquet", ".csv", ".tsv", ".txt"), _table),
}


def listing(names: Sequence[str], most: int = 8) -> str:
    return ", ".join([*map(repr, names[:most]), *["..."] * (len(names) > most)]) or "none"


def read(path: Path, options: argparse.Namespace, columns: Sequence[str] = ()) -> Samples:
    """If the file has a header, its features must be the `columns` of another file, and take their order."""
    try:
        reader = _READERS.get(path.suffix.lower())
        if reader is None:
            raise ValueError(f"the name must end in one of {', '.join(_READERS)}")
        if path.stat().st_size == 0:
            raise ValueError("is empty")
        samples = reader(path, options, columns)
        if samples.values.ndim < 2 or not samples.values.numel():
            raise ValueError(f"must hold samples × features, got shape {list(samples.values.shape)}")
    except (ValueError, TypeError, OSError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return samples


def check_finite(path: Path, samples: Samples, rows: range, allows_missing: bool) -> None:
    """A missing value would silently take its sample out of every search."""
    step = max(_VALUES_PER_CHECK // samples.values[0].numel(), 1)
    for start in rows[::step] if samples.values.is_floating_point() else ():
        values = samples.values[start : min(start + step, rows.stop)].flatten(1)
        values = values.masked_fill(values.isnan(), 0) if allows_missing else values
        if not values.sum().isfinite() and len(bad := (~values.isfinite()).nonzero()):
            row, column = bad[0].tolist()
            cause = (
                "is missing; fill it in, or use --metric nan_euclidean"
                if values[row, column].isnan()
                else "is infinite"
            )
            raise ValueError(f"{path}: {samples.place(start + row, column)}: the value {cause}")
