"""The arguments that the commands on files of samples share."""

from __future__ import annotations

import argparse
import codecs
from pathlib import Path


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def _delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii():
        raise argparse.ArgumentTypeError(f"must be one character, tab or space; got {text!r}")
    return character


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _option(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not value:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, as in p=3; got {text!r}")
    return name, value


def add_shared(parser: argparse.ArgumentParser, endings: str = ".npy, .npz, .parquet, .csv or .tsv") -> None:
    add = parser.add_argument
    add(
        "samples",
        type=Path,
        help="a .npy, .npz, .safetensors, .parquet, .csv or .tsv file with a sample in each row",
    )
    add("references", type=Path, nargs="?", help="the samples to compare with (default: each other)")
    add("-o", "--output", type=Path, metavar="FILE", help=f"ends in {endings} (default: print a table)")
    add("--metric", default="euclidean", help="a name from `torchpairwise list` (default: euclidean)")
    add(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of the metric: a number, a word, a list such as [1,2], or a .npy file",
    )
    add("--device", default="cpu", help="where to compute, such as cuda (default: cpu)")

    add = parser.add_argument_group("columns and tensors").add_argument
    add("--id", metavar="COLUMN", help="names the samples in the result (default: a column called id)")
    add("--columns", metavar="A,B,...", help="the features (default: all but the id)")
    add("--tensor", metavar="NAME", help="which to read from a .npz or .safetensors file that holds several")

    add = parser.add_argument_group("CSV").add_argument
    add("--delimiter", type=_delimiter, help="between the input's fields (default: a comma; in .tsv, a tab)")
    add("--decimal", choices=(".", ","), default=".", metavar="MARK", help="'.' (the default) or ','")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--skip-rows", type=count, default=0, metavar="N", help="lines to ignore at the top, such as a title")
    add("--encoding", type=_encoding, default="utf-8", help="of the input (default: utf-8)")
    add("--raw-ids", action="store_true", help="write no apostrophe before ids that look like formulas")
