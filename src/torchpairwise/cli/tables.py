"""From the columns of a Parquet or CSV file to ids and features."""

from __future__ import annotations

import argparse
import bisect
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from .delimited import DelimitedFile
from .samples import Samples, listing

# Such a column is never a feature unless asked for. The last three are how pandas saves its index.
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|index)|.*[a-z]I[Dd]||Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_TOTALS = re.compile(r"((grand )?totals?|sum):?|", re.IGNORECASE)


def _finder(names: Sequence[str]) -> Callable[[str], int]:
    """Letter case matters only between columns that differ in nothing else."""
    places: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        places.setdefault(name.casefold(), []).append(index)

    def find(wanted: str) -> int:
        alike = places.get(wanted.strip().casefold(), [])
        found = [index for index in alike if names[index] == wanted.strip()] or alike
        if len(found) != 1:
            amount = "several columns" if found else "no column"
            raise ValueError(f"has {amount} called {wanted!r}; its columns are {listing(names)}")
        return found[0]

    return find


def _choose(
    names: Sequence[str], index: Sequence[str], options: argparse.Namespace, like: Sequence[str]
) -> tuple[Any, list[int]]:
    """The place of the id column, if there is one, and those of the features. `index` names the columns that
    the file itself declares to be labels."""
    find = _finder(names)
    features = [find(name) for name in options.columns.split(",")] if options.columns else []
    id_like = [
        i for i, name in enumerate(names) if (name in index or _ID_NAME.fullmatch(name)) and i not in features
    ]
    plain_first = sorted(id_like, key=lambda i: names[i].casefold() != "id")
    id_column = next(iter(plain_first), None) if options.id is None else find(options.id)
    if not features:
        features = [i for i in range(len(names)) if i != id_column and i not in id_like]
    if not features:
        raise ValueError(f"has no columns of features beside {listing(names)}")
    if like and list(like) != [names[i] for i in features]:
        ordered = [find(name) for name in like]
        if extra := [names[i] for i in sorted({*features} - {*ordered})]:
            raise ValueError(f"has features that the other file lacks, {listing(extra)}; pass --columns")
        features = ordered
    return id_column, features


def _is_numeric(kind: Any) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _as_array(column: Any, name: str) -> np.ndarray:
    """`[N, width]`, of a column of numbers or of lists of them. A missing number becomes NaN."""
    rows, is_list = len(column), pa.types.is_nested(column.type) and column.type.num_fields == 1
    if is_list and not pa.types.is_struct(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        if len(uneven := np.flatnonzero(lengths != lengths[0])):
            raise ValueError(
                f"row {uneven[0] + 1}, column {name!r}: has {lengths[uneven[0]]} values "
                f"but row 1 has {lengths[0]}"
            )
        column = pc.list_flatten(column)
    if not _is_numeric(column.type):
        raise ValueError(
            f"column {name!r} holds {column.type}, not numbers; name a column of ids with --id, or choose "
            "the features with --columns"
        )
    if column.null_count or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64(), safe=False)
    array: np.ndarray = column.to_numpy()
    return array.reshape(rows, len(array) // rows)


def _pandas_index(schema: Any) -> tuple[list[str], dict[str, Any]]:
    """The names of the columns that were a data frame's index, and the values of one that was a range, which
    pandas only describes. An unnamed one that counts the rows from 0 says nothing."""
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(level["name"] or "index"): pa.chunked_array(
            [np.arange(level["start"], level["stop"], level["step"])]
        )
        for level in levels
        if isinstance(level, dict) and (level["name"], level["start"], level["step"]) != (None, 0, 1)
    }
    return [level for level in levels if isinstance(level, str)], ranges


def _as_ids(column: Any) -> Any:
    if column.type == pa.uuid():
        return pa.array([value and str(value) for value in column.to_pylist()], pa.large_string())
    return (column if pa.types.is_integer(column.type) else column.cast(pa.large_string())).combine_chunks()


def _ends_in_totals(values: np.ndarray, last_id: Any) -> bool:
    """A spreadsheet's row of totals would pass for a sample."""
    is_labelled = len(values) > 2 and bool(_TOTALS.fullmatch(str(last_id).strip()))
    return is_labelled and np.allclose(values[-1], values[:-1].sum(0), rtol=1e-3, atol=0)


def read_table(path: Path, options: argparse.Namespace, like: Sequence[str]) -> Samples:
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(path)
        stored, has_header = file.schema_arrow.names, True
        if file.metadata.num_rows == 0:
            raise ValueError("has no rows of samples")

        labels, ranges = _pandas_index(file.schema_arrow)
        # The description outlives a filter that another program applied to the rows.
        unstored = [n for n in ranges if n not in stored and len(ranges[n]) == file.metadata.num_rows]
        names, labels = stored + unstored, labels + unstored

        def cells(index: int) -> Any:
            name = names[index]
            return ranges[name] if name in unstored else file.read([name]).column(name)

        def row_number(index: int) -> int:
            return index + 1

        numbers = cells
    else:
        text = DelimitedFile(path, options)
        names, labels, has_header = text.table.column_names, [], text.has_header
        cells, numbers, row_number = text.table.column, text.numbers, text.row_number

    id_column, features = _choose(names, labels, options, like if has_header else ())
    parts = [_as_array(numbers(index), names[index]) for index in features]
    ends = list(itertools.accumulate(part.shape[1] for part in parts))

    def place(row: int, column: int | None) -> str:
        if column is None:
            return f"row {row_number(row)}"
        return f"row {row_number(row)}, column {names[features[bisect.bisect_right(ends, column)]]!r}"

    ids = None if id_column is None else _as_ids(cells(id_column))
    columns = [names[index] for index in features] if has_header else []
    values = np.hstack(parts)
    if ids is not None and _ends_in_totals(values, ids[-1].as_py()):
        raise ValueError(f"row {row_number(len(values) - 1)} holds the totals of the rows above; delete it")
    return Samples(torch.from_numpy(values), ids, columns, place)
