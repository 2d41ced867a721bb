"""Writes what follows from the catalog: the named functions, their exports and the metric reference.

Run `python tools/generate_catalog.py` after changing the catalog. A test checks that the files are current.
"""

import inspect
import re
import subprocess
import sys
import textwrap
from itertools import groupby
from pathlib import Path

from torchpairwise.catalog import ENTRIES, FUNCTIONS
from torchpairwise.catalog.entry import Entry, Parameter

ROOT = Path(__file__).parent.parent
NOTICE = "Generated from the catalog by tools/generate_catalog.py. Do not edit."
SECTIONS = ("vector", "boolean", "histogram", "divergences", "kernels")
WIDTH = 110

# For each kind of parameter: its annotation, and the shape of a tensor.
KINDS = {
    "real": ("float | Array", "a number, or a tensor of batch axes"),
    "exponent": ("float | Array", "a number, or a tensor of batch axes"),
    "scale": ("float | Array", "a number, or a tensor `[..., D]` or `[..., 1]`"),
    "weights": ("Array", "a tensor `[..., D]`"),
    "matrix": ("Array", "a tensor `[..., D, D]`"),
    "option": ("float", "a number"),
    "integer": ("int", "an integer"),
    "flag": ("bool", "a bool"),
}

FUNCTIONS_HEADER = f'''"""The named functions. {NOTICE}"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor

from ..catalog.bits import PackedBits
from .operators import call

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = Tensor | NDArray[Any]
else:
    Array = Tensor  # NumPy is optional
'''


def signature(entry: Entry, annotated: bool) -> str:
    samples = "Array | PackedBits" if getattr(entry, "takes_bits", False) else "Array"
    parts = [f"x1: {samples}", f"x2: {samples} | None = None"] if annotated else ["x1", "x2=None"]
    for parameter in entry.parameters:
        if parameter.keyword_only and "*" not in parts:
            parts.append("*")
        annotation = KINDS[parameter.kind][0] + " | None" * (parameter.default is None)
        parts.append(parameter.name + (f": {annotation} = " if annotated else "=") + repr(parameter.default))
    return ", ".join(parts)


def described(parameter: Parameter) -> str:
    domain = f"; {parameter.domain.text}" if parameter.domain else ""
    accepted = KINDS[parameter.kind][1]
    return f"{parameter.doc} {accepted[0].upper()}{accepted[1:]}{domain}."


def paragraphs(doc: str) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in inspect.cleandoc(doc).split("\n\n")]


def section_of(entry: Entry) -> list[str]:
    """The title and the conventions of the entry's family, from its module's docstring."""
    return paragraphs(sys.modules[entry.section].__doc__)


def wrapped(text: str, indent: int, hanging: int = 0) -> str:
    margins = {"initial_indent": " " * indent, "subsequent_indent": " " * (indent + hanging)}
    return textwrap.fill(text, WIDTH, break_on_hyphens=False, break_long_words=False, **margins)


def function(name: str, entry: Entry) -> str:
    summary, *details = paragraphs(entry.doc)
    notes = [*details, *section_of(entry)[1:]] if name == entry.name else [f"The same as `{entry.name}`."]
    arguments = [
        "x1: Samples `[..., N, D]`.",
        "x2: Samples `[..., M, D]`; None compares `x1` with itself.",
        *(f"{parameter.name}: {described(parameter)}" for parameter in entry.parameters),
    ]
    blocks = [
        wrapped(f'"""{summary}', 4),
        *(wrapped(note, 4) for note in notes),
        "\n".join(["    Args:", *(wrapped(argument, 8, 4) for argument in arguments)]),
        '    Returns:\n        A tensor `[..., N, M]`.\n    """',
    ]
    passed = ", ".join([repr(name), "x1", "x2", *(parameter.name for parameter in entry.parameters)])
    doc = "\n\n".join(blocks)
    return f"def {name}({signature(entry, True)}) -> Tensor:\n{doc}\n    return call({passed})\n"


def exports(source: str) -> str:
    """The package's `__init__.py`, importing every named function, with `__all__` listing all it imports."""
    source = re.sub(r"\n*^__all__ = \[.*?\]\n", "\n", source, flags=re.S | re.M)
    source = re.sub(r"^from \.api\.functions import (\(.*?\)|[^\n]*)\n", "", source, flags=re.S | re.M)
    source = re.sub(r"\b(\w+) as \1\b", r"\1", source)
    first = re.search(r"^from \.", source, flags=re.M).start()
    source = f"{source[:first]}from .api.functions import {', '.join(FUNCTIONS)}\n{source[first:]}"
    imported = re.findall(r"^from \.\S* import (\(.*?\)|[^\n]*)", source, flags=re.S | re.M)
    return f"{source}\n__all__ = {sorted(set(re.findall(r'[A-Za-z_][A-Za-z0-9_]*', ' '.join(imported))))}\n"


def reference() -> str:
    def place(entry: Entry) -> int:
        module = entry.section.rpartition(".")[2]
        return SECTIONS.index(module) if module in SECTIONS else len(SECTIONS)

    blocks = [
        f"<!-- {NOTICE} -->",
        "# Metrics",
        "Each function compares `x1 [..., N, D]` with `x2 [..., M, D]`, or with itself, and gives "
        "`[..., N, M]`. `metric=` takes the function's name or any of its keys. [Comparing](comparing.md) "
        "covers the other modes, dtypes and tensor-valued parameters.",
    ]
    for _, members in groupby(sorted(ENTRIES.values(), key=place), lambda entry: entry.section):
        entries = list(members)
        title, *conventions = section_of(entries[0])
        blocks += [f"## {title}", *conventions]
        for entry in entries:
            blocks += _reference_entry(entry)
    return "\n\n".join(blocks) + "\n"


def _reference_entry(entry: Entry) -> list[str]:
    is_shadowed = entry.role == "kernel" and f"{entry.key}_distances" in ENTRIES
    keys = [f"`{entry.key}`" + " (as `kernel=` only)" * is_shadowed, *(f"`{key}`" for key in entry.aliases)]
    facts = [f"`{parameter.name}`: {described(parameter)}" for parameter in entry.parameters]
    facts += [f"Keys: {', '.join(keys)}."]
    facts += ["Not symmetric, so it has no condensed mode."] * (not entry.symmetric)
    facts += [f"Elsewhere: `{entry.elsewhere}`"] * bool(entry.elsewhere)
    return [
        f"### {entry.name}",
        f"`{entry.name}({signature(entry, False)})`",
        " ".join(paragraphs(entry.doc)),
        "\n".join(f"- {fact}" for fact in facts),
    ]


def _tidied(source: str, path: Path) -> str:
    for command in (["check", "--quiet", "--select", "I,RUF022", "--fix"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(path)]
        source = subprocess.run(ruff, input=source, capture_output=True, encoding="utf-8", check=True).stdout
    return source


def generated() -> dict[Path, str]:
    package = ROOT / "src" / "torchpairwise"
    functions = [function(name, entry) for name, entry in sorted(FUNCTIONS.items())]
    sources = {
        package / "api" / "functions.py": "\n\n".join([FUNCTIONS_HEADER, *functions]),
        package / "__init__.py": exports((package / "__init__.py").read_text("utf-8")),
    }
    return {path: _tidied(text, path) for path, text in sources.items()} | {
        ROOT / "docs" / "metrics.md": reference()
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
