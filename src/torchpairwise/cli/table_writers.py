"""Results as tables: Parquet, CSV and the terminal."""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from .writers import Labels, Result

# As many as a spreadsheet has. Each column costs a table far more than its numbers do.
MOST_COLUMNS = 16_384
_ROWS_AT_ONCE = 1000
_FORMULA, _PLAIN_NUMBER = r"^(\s*[=+\-@]|[\t\r])", r"^[+-]\d+(\.\d+)?$"


def _tables(result: Result, labels: Labels) -> Iterator[Any]:
    if result.shape and result.shape[1] >= MOST_COLUMNS:
        raise ValueError(
            f"a table has at most {MOST_COLUMNS:,} columns, and this matrix needs {result.shape[1] + 1:,}; "
            "write it to a .npy, .npz or .png file"
        )
    start = 0
    for chunk in result.chunks:
        names, columns = zip(*result.tabulate(chunk, start, labels), strict=True)
        yield pa.Table.from_arrays(list(columns), list(names))
        start += len(next(iter(chunk.values())))


def _write(tables: Iterator[Any], open_writer: Callable[[Any], Any]) -> None:
    first = next(tables)
    with open_writer(first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def parquet(result: Result, file: IO[bytes], options: argparse.Namespace) -> None:
    def open_writer(schema: Any) -> Any:
        if len(set(schema.names)) < len(schema):
            raise ValueError(f"{options.output}: ids name the columns, and some repeat; write .npz or .csv")
        return pyarrow.parquet.ParquetWriter(file, schema)

    _write(_tables(result, result.labels), open_writer)


def _inert(ids: Any) -> Any:
    """Quotes do not stop a spreadsheet from running a formula; an apostrophe does."""
    if ids is None or not pa.types.is_large_string(ids.type):
        return ids
    runs = pc.and_not(pc.match_substring_regex(ids, _FORMULA), pc.match_substring_regex(ids, _PLAIN_NUMBER))
    return pc.if_else(runs, pc.utf8_replace_slice(ids, 0, 0, "'"), ids)


def delimited(result: Result, file: IO[bytes], options: argparse.Namespace) -> None:
    labels = result.labels if options.raw_ids else (_inert(result.labels[0]), _inert(result.labels[1]))
    style = pyarrow.csv.WriteOptions(delimiter="\t" if options.output.suffix.lower() == ".tsv" else ",")
    _write(_tables(result, labels), lambda schema: pyarrow.csv.CSVWriter(file, schema, write_options=style))
    if labels != result.labels:
        print(
            f"torchpairwise: in {options.output}, ids that a spreadsheet would run as formulas begin with an "
            "apostrophe; --raw-ids and the other formats keep them exact",
            file=sys.stderr,
        )


def printable(value: Any) -> str:
    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)


def show(result: Result) -> None:
    """Print aligned columns, which widen as later rows need."""
    widths: list[int] = []
    for table in _tables(result, result.labels):
        for start in range(0, max(len(table), 1), _ROWS_AT_ONCE):
            rows = list(
                zip(*[column.to_pylist() for column in table.slice(start, _ROWS_AT_ONCE)], strict=True)
            )
            lines = [list(map(printable, row)) for row in ([] if widths else [table.column_names]) + rows]
            widths = widths or [0] * table.num_columns
            widths = [max([width, *map(len, cells)]) for width, *cells in zip(widths, *lines, strict=True)]
            for line in lines:
                print("  ".join(map(str.ljust, line, widths)).rstrip())
