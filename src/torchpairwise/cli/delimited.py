"""Reads a CSV file as columns of text, and explains one that does not fit the options that it was given."""

from __future__ import annotations

import argparse
import bisect
import csv
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# A block must hold the longest row.
_BLOCK_BYTES = 2**24
_MISSING = pa.array(["", "NA", "N/A", "#N/A", "null", "NULL"])
_TRUTHS = pa.array(["true", "True", "TRUE", "false", "False", "FALSE"])
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DELIMITERS = {";": "';'", "\t": "tab", "|": "'|'", ",": "','", " ": "space"}


class DelimitedFile:
    """`table` holds every row that is not empty, below the header, as text."""

    def __init__(self, path: Path, options: argparse.Namespace) -> None:
        self.path, self.options = path, options
        self.delimiter = options.delimiter or ("\t" if path.suffix.lower() == ".tsv" else ",")
        self.encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
        self.has_header = options.header is not False
        table = self._parse()
        if any(pc.any(pc.match_substring(column, "\n")).as_py() for column in table.columns):
            self._check_quotes()
        filled = [pc.not_equal(pc.ascii_trim_whitespace(column), "") for column in table.columns]
        # Spreadsheets leave empty rows and columns, and a delimiter at the end of each row.
        kept = [index for index, cells in enumerate(filled) if pc.any(cells).as_py()]
        has_text = functools.reduce(pc.or_, filled)
        table = (table if pc.all(has_text).as_py() else table.filter(has_text)).select(kept)
        if table.num_rows <= self.has_header:
            raise ValueError("has no rows of samples")
        names = self._header(table) if self.has_header else [str(index + 1) for index in kept]
        self.table = table.slice(self.has_header).rename_columns(names)

    def _parse(self) -> Any:
        uneven: list[Any] = []

        def judge(row: Any) -> str:
            if not row.text.replace(self.delimiter, "").strip():
                return "skip"
            uneven.append(row)
            return "error"

        try:
            return pyarrow.csv.read_csv(
                self.path,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK_BYTES,
                    skip_rows=self.options.skip_rows,
                    autogenerate_column_names=True,
                    encoding=self.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=judge
                ),
                pyarrow.csv.ConvertOptions(default_column_type=pa.string()),
            )
        except UnicodeError:
            raise ValueError(
                f"is not {self.options.encoding} text; name its --encoding, such as cp1252 or utf-16"
            ) from None
        except pa.ArrowInvalid:
            if uneven:
                raise ValueError(self._explain_uneven(uneven[0])) from None
            raise

    def _check_quotes(self) -> None:
        """Arrow lets a stray quote swallow the rows below it, as one field with line breaks."""
        number = self.options.skip_rows
        try:
            for number, _ in self._rows(strict=True):  # noqa: B007
                pass
        except csv.Error:
            raise ValueError(f"the row after row {number} opens a quote that it does not close") from None

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """For messages: Arrow does not count empty rows, and users do."""
        csv.field_size_limit(_BLOCK_BYTES)
        with self.path.open(encoding=self.encoding, errors="replace", newline="") as file:
            lines = itertools.islice(file, self.options.skip_rows, None)
            rows = enumerate(
                csv.reader(lines, delimiter=self.delimiter, strict=strict), self.options.skip_rows + 1
            )
            yield from ((number, fields) for number, fields in rows if "".join(fields).strip())

    def row_number(self, index: int) -> int:
        """Of a row of `table`, or of the header for -1, as a spreadsheet shows it."""
        return next(itertools.islice(self._rows(), index + self.has_header, None))[0]

    def _other_delimiter(self, *rows: str) -> str | None:
        others = [
            name
            for mark, name in _DELIMITERS.items()
            if mark != self.delimiter and all(mark in row for row in rows)
        ]
        return f"if the fields are separated by {others[0]}, pass --delimiter {others[0]}" if others else None

    def _explain_uneven(self, row: Any) -> str:
        rows = self._rows()
        top, first = next(rows)
        number = next((n for n, fields in rows if len(fields) == row.actual_columns), row.number)
        advice = "look for a missing field or a stray quote"
        if row.expected_columns < row.actual_columns:
            advice = f"if a title stands above the table, pass --skip-rows {number - 1}"
        other = self._other_delimiter(row.text, self.delimiter.join(first))
        if other and "space" not in other:
            advice = f"{other}, and for decimal commas --decimal ','"
        elif self.delimiter == " " and "  " in row.text + " ".join(first):
            advice = "each space separates two fields, so columns must not be padded to line up"
        return (
            f"row {number} has {row.actual_columns} fields but row {top} has {row.expected_columns}; {advice}"
        )

    def _header(self, table: Any) -> list[str]:
        names = [column[0].as_py().strip() for column in table.columns]
        if len(names) == 1 and (advice := self._other_delimiter(names[0], table[0][1].as_py().strip())):
            raise ValueError(f"row {self.row_number(-1)} has only one field; {advice}")
        if self.options.header is None and (number := next(filter(_NUMBER.fullmatch, names), None)):
            raise ValueError(
                f"row {self.row_number(-1)} holds the number {number}, so it may be a sample or a header; "
                "pass --no-header or --header"
            )
        if "" in names[1:]:
            raise ValueError(
                f"row {self.row_number(-1)} has no name for column {names.index('', 1) + 1}; if a title "
                f"stands above the table, pass --skip-rows {self.row_number(0) - 1}"
            )
        return names

    def _as_numbers(self, cells: Any) -> Any:
        cells = pc.ascii_trim_whitespace(cells)
        if pc.any(is_truth := pc.is_in(cells, _TRUTHS)).as_py():
            cells = pc.if_else(
                is_truth, pc.if_else(pc.starts_with(cells, "t", ignore_case=True), "1", "0"), cells
            )
        if self.options.decimal == ",":
            # A point would be a thousands separator, or the file is not as described.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return pc.cast(pc.if_else(pc.is_in(cells, _MISSING), None, cells), pa.float64())

    def numbers(self, index: int) -> Any:
        """A column of `table` as float64."""
        cells, name = self.table[index], self.table.column_names[index]

        def fails_by(row: int) -> bool:
            try:
                self._as_numbers(cells[: row + 1])
            except pa.ArrowInvalid:
                return True
            return False

        try:
            return self._as_numbers(cells)
        except pa.ArrowInvalid:
            row = bisect.bisect_left(range(len(cells)), True, key=fails_by)
        text, advice = cells[row].as_py().strip(), ""
        if _NUMBER.fullmatch(text):
            mark = "," if self.options.decimal == "." else "."
            advice = f"; if {mark!r} is the decimal mark, pass --decimal {mark!r}"
        elif self.table.num_columns == 1 and (other := self._other_delimiter(text)):
            advice = f"; {other}"
        elif not all(
            _NUMBER.fullmatch(cell.strip()) for cell in cells[row + 1 : row + 2].to_pylist() or [""]
        ):
            advice = "; name a column of ids with --id, or choose the features with --columns"
        raise ValueError(
            f"row {self.row_number(row)}, column {name!r}: {text[:40]!r} is not a number{advice}"
        )
