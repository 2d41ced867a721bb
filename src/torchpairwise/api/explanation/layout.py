"""The text of a report: labelled fields, source locations and formulas."""

from __future__ import annotations

import inspect
from collections import Counter
from typing import Any

from ...formula.graph import Node, walk
from ...formula.program import Program

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "lt": "<", "le": "<="}
_INFIX |= {"eq": "==", "ne": "!=", "and": "&", "or": "|"}
_INDICES: tuple[list[str], ...] = ([], ["i"], ["j"], ["i", "j"])
_LONGEST_TERM = 70


def field(label: str, *texts: str) -> list[str]:
    """Indented lines, the first of them beside the label."""
    lines = [line for text in texts for line in text.splitlines()]
    return [f"  {'' if place else label:<11} {line}".rstrip() for place, line in enumerate(lines)]


def location(function: Any) -> str:
    """The file and line of a Python function's definition."""
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return "compiled code" if code is None else f"{code.co_filename}:{code.co_firstlineno}"


def _term(node: Node, args: list[str], numbers: tuple[float, ...]) -> str:
    if node.op == "operand":
        indices = ", ".join(_INDICES[node.axes] + [":"] * (node.feature is not None))
        return f"t{node.attribute}[{indices}]" if indices else f"t{node.attribute}"
    if node.op in ("constant", "number"):
        return f"{numbers[node.attribute] if node.op == 'number' else node.literal:g}"
    if node.op in _INFIX:
        return f"({f' {_INFIX[node.op]} '.join(args)})"
    if not args:
        return {"size": "D", "offset": "(j - i)"}.get(node.op, node.op)
    return f"{node.op}{args[0]}" if len(args) == 1 and args[0][0] == "(" else f"{node.op}({', '.join(args)})"


def formula(program: Program, numbers: tuple[float, ...]) -> list[str]:
    """The entry `(i, j)` of the tensors t0, t1, ..., with a line for each long or shared term."""
    order = walk(program.roots)
    uses = Counter(arg for node in order for arg in node.args)
    lines: list[str] = []
    terms: dict[Node, str] = {}
    for node in order:
        terms[node] = _term(node, [terms[arg] for arg in node.args], numbers)
        if node.args and uses[node] and (uses[node] > 1 or len(terms[node]) > _LONGEST_TERM):
            lines.append(f"v{len(lines)} = {terms[node]}")
            terms[node] = f"v{len(lines) - 1}"
    return [*lines, f"entry[i, j] = {terms[program.roots[0]]}"]
