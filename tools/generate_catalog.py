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

from torchpairwise.catalog import ENTRIES, FUNCTIONS, VARIANTS
from torchpairwise.catalog.entry import Entry, Parameter
from torchpairwise.catalog.families import Variant

ROOT = Path(__file__).parent.parent
NOTICE = "Generated from the catalog by tools/generate_catalog.py. Do not edit."
SECTIONS = (
    "vector",
    "boolean",
    "histogram",
    "divergences",
    "kernels",
    "clouds",
    "covariances",
    "mixtures",
    "images",
    "audio",
    "sequences",
)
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
    "columns": ("Array", "a tensor `[C, L]`"),
    "lengths": ("Array | Sequence[int]", "integers `[..., N]`"),
    "text": ("str", "a string"),
    "reals": ("Sequence[float]", "numbers"),
    "triples": ("Sequence[Sequence[int]]", "triples of integers"),
    "generator": ("torch.Generator", "a generator"),
}

# For each mode of a structured entry: the size of the second side, and the shape of the result.
MODES = {"all_pairs": ("M", "N, M"), "paired": ("N", "N"), "condensed": ("", "N(N-1)/2")}
PUBLIC_VARIANTS = {name: variant for name, variant in VARIANTS.items() if variant.is_public}
NAMES = sorted(FUNCTIONS | PUBLIC_VARIANTS)

FUNCTIONS_HEADER = f'''"""The named functions. {NOTICE}"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from ..catalog.bits import PackedBits
from . import structured_operators
from .operators import call

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = Tensor | NDArray[Any]
else:
    Array = Tensor  # NumPy is optional
'''


def arguments_of(name: str) -> tuple[Entry, list[tuple[str, bool]], list[Parameter]]:
    """A function's entry, its samples with whether each is optional, and its parameters."""
    if variant := VARIANTS.get(name):
        return variant.entry, variant.samples, list(variant.parameters.values())
    return FUNCTIONS[name], [("x1", False), ("x2", True)], list(FUNCTIONS[name].parameters)


def signature(name: str, annotated: bool) -> str:
    def declared(name: str, annotation: str, is_optional: bool, default: object = None) -> str:
        if not is_optional:
            return f"{name}: {annotation}" if annotated else name
        annotation += " | None" * (default is None)
        return name + (f": {annotation} = " if annotated else "=") + repr(default)

    entry, samples, parameters = arguments_of(name)
    annotation = "Array | PackedBits" if getattr(entry, "takes_bits", False) else "Array"
    parts = [declared(sample, annotation, is_optional) for sample, is_optional in samples]
    for parameter in parameters:
        if parameter.keyword_only and "*" not in parts:
            parts.append("*")
        parts.append(
            declared(parameter.name, KINDS[parameter.kind][0], not parameter.required, parameter.default)
        )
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


def _described_samples(variant: Variant | None) -> list[str]:
    if variant is None:
        return ["x1: Samples `[..., N, D]`.", "x2: Samples `[..., M, D]`; None compares `x1` with itself."]
    axes = list(variant.entry.layout.axes.values())
    shapes = [", ".join([count, *own]) for count in ("N", MODES[variant.mode][0]) for own in axes]
    return [
        f"{name}: `[..., {shape}]`" + ("; None compares the first side with itself." if is_optional else ".")
        for (name, is_optional), shape in zip(variant.samples, shapes, strict=False)
    ]


def function(name: str) -> str:
    (entry, samples, parameters), variant = arguments_of(name), VARIANTS.get(name)
    summary, *details = paragraphs(entry.doc)
    mode = variant.mode if variant else "all_pairs"
    notes = [*details, *section_of(entry)[1:]]
    if name != entry.name:
        notes = [f"The same as `{entry.name}`" + f", in the {mode} mode of `compare`" * bool(variant) + "."]
    arguments = [*_described_samples(variant), *(f"{p.name}: {described(p)}" for p in parameters)]
    result, returns = "Tensor", "A tensor"
    if variant and variant.has_witnesses:
        result, returns = (
            "tuple[Tensor, Tensor, Tensor]",
            "The distances, `x1_indices` and `x2_indices`, each",
        )
    blocks = [
        wrapped(f'"""{summary}', 4),
        *(wrapped(note, 4) for note in notes),
        "\n".join(["    Args:", *(wrapped(argument, 8, 4) for argument in arguments)]),
        f'    Returns:\n        {returns} `[..., {MODES[mode][1]}]`.\n    """',
    ]
    passed = ", ".join([repr(name), *(sample for sample, _ in samples), *(p.name for p in parameters)])
    body = f"cast({result}, structured_operators.call({passed}))"
    if not variant:
        body = f"call({name!r}, x1, x2, {{{', '.join(f'{p.name!r}: {p.name}' for p in parameters)}}})"
    doc = "\n\n".join(blocks)
    return f"def {name}({signature(name, True)}) -> {result}:\n{doc}\n    return {body}\n"


def exports(source: str) -> str:
    """The package's `__init__.py`, importing every named function, with `__all__` listing all it imports."""
    source = re.sub(r"\n*^__all__ = \[.*?\]\n", "\n", source, flags=re.S | re.M)
    source = re.sub(r"^from \.api\.functions import (\(.*?\)|[^\n]*)\n", "", source, flags=re.S | re.M)
    source = re.sub(r"\b(\w+) as \1\b", r"\1", source)
    first = re.search(r"^from \.", source, flags=re.M).start()
    source = f"{source[:first]}from .api.functions import {', '.join(NAMES)}\n{source[first:]}"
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
        "covers the other modes, dtypes and tensor-valued parameters. From point clouds on, "
        "a sample has the shape that its section gives; "
        "[Structured samples](structured.md) introduces those.",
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
    variants = [f"`{name}`" for name, v in PUBLIC_VARIANTS.items() if v.entry is entry and name != entry.name]
    facts += [f"Other modes: {', '.join(variants)}."] * bool(variants)
    facts += ["Not symmetric, so it has no condensed mode."] * (not entry.symmetric)
    facts += [f"Elsewhere: `{entry.elsewhere}`"] * bool(entry.elsewhere)
    return [
        f"### {entry.name}",
        f"`{entry.name}({signature(entry.name, False)})`",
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
    functions = [function(name) for name in NAMES]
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
