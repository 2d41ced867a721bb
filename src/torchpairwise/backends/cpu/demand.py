"""Where a value is needed at all. A tile skips a fold that only untaken branches would read."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...formula.graph import PAIR, Node, Space, constant, intern, walk


def demand(roots: Sequence[Node], target: Node, can_test: Callable[[Node], bool]) -> Node:
    """A condition on a pair without which `roots` do not depend on `target`."""
    always = constant(1)
    needs = dict.fromkeys(roots, always)
    for node in reversed(walk(roots, lambda node: node.axes != PAIR or node is target)):
        if node not in needs or node is target or node.axes != PAIR:
            continue
        conditions = [needs[node]] * len(node.args)
        if node.op == "where" and node.args[0].feature is None and can_test(node.args[0]):
            # As a value of the pair: what is derived from one side alone would have to have been hoisted.
            holds = intern("and", node.args[:1] * 2, None, Space(PAIR))
            for place, taken in ((1, holds), (2, ~holds)):
                conditions[place] = taken if needs[node] is always else needs[node] & taken
        # The exact branch of a guard computes all that it needs by itself.
        for arg, need in zip(node.args[: 2 if node.op == "guarded" else None], conditions, strict=False):
            before = needs.get(arg, need)
            needs[arg] = always if always in (before, need) else need if before is need else before | need
    return needs.get(target, always)
