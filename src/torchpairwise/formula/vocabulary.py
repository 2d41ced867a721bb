"""The PyTorch functions and methods that a formula may use, each in terms of the graph's primitives.

The parameters mirror PyTorch's. A call that passes any other raises TypeError, which makes the formula
untraceable rather than wrong.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from .tracer import VOCABULARY, Symbol, UntraceableError, primitive

# Primitives under their own names, and under PyTorch's other names for them.
_ELEMENTWISE = (
    "sub div neg abs sign square sqrt exp expm1 log log1p sin cos tanh sigmoid atan2 floor round fmod "
    "maximum minimum lt le eq ne detach"
).split()
_ALIASES = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "true_divide": "div",
    "negative": "neg",
    "absolute": "abs",
    "sgn": "sign",
    "arctan2": "atan2",
    "arctan": "atan",
    "arcsin": "asin",
    "arccos": "acos",
    "arccosh": "acosh",
    "expit": "sigmoid",
    "clip": "clamp",
    "matmul": "dot",
    "inner": "dot",
    "vecdot": "dot",
    "vector_norm": "norm",
}


def with_derivative(value: Any, of: Any, slope: Any) -> Symbol:
    """`value`, as a function of `of` alone whose derivative is `slope`."""
    return primitive("declared", value, of, slope)


def require(value: Any, condition: Symbol, message: str) -> Symbol:
    """`value`, after checking `condition`, which depends on one sample or on parameters alone."""
    holds = condition.all() if condition.is_vector else condition
    return primitive("require", value, holds, attribute=message)


def weighted_norm(term: Symbol, weight: Any, p: Any) -> Symbol:
    """`(Σ weight·|term|^p)^(1/p)` for 0 < p < inf."""
    exponent = term.tape.constant(p) if isinstance(p, (int, float)) else p
    return primitive("norm", term, weight, exponent, attribute=0)


def common_bits(x: Symbol, y: Symbol) -> Symbol:
    """How many bits are set in both samples, which must be uint8 operands as they came."""
    return _sum(primitive("common_bits", x, y))


def _arithmetic(op: str, on_truths: str) -> Callable[[Any, Any], Symbol]:
    """In PyTorch, the sum or product of two truth values is a truth value."""

    def apply(a: Any, b: Any) -> Symbol:
        both = isinstance(a, Symbol) and isinstance(b, Symbol) and a.is_truth and b.is_truth
        return primitive(on_truths if both and a.tape.features else op, a, b)

    return apply


def _truth(x: Any) -> Any:
    """An argument of `&`, `|`, `^` or `~`. On integers these would work bit by bit."""
    if not isinstance(x, Symbol):
        if x not in (0, 1):
            raise UntraceableError(f"it combines bits with {x!r}")
        return x
    if x.is_truth or not x.tape.features:
        return x
    if x.tape.lines[x.line][0] != "operand":
        raise UntraceableError("it applies &, |, ^ or ~ to a value that is not the result of a comparison")
    return require(x, (x == 0) | (x == 1), "&, |, ^ and ~ need truth values; compare first, as in x != 0")


def _bitwise(logical: str) -> Callable[..., Symbol]:
    return lambda *values: VOCABULARY[logical](*[_truth(value) for value in values])


def _fold(function: Callable[..., Symbol]) -> Callable[..., Symbol]:
    """A reduction of the one axis that a sample has."""

    def reduce(x: Symbol, dim: Any = None, keepdim: bool = False, *, axis: Any = None, **rest: Any) -> Symbol:
        if dim not in (None, 0, -1, (0,), (-1,)) or axis not in (None, 0, -1):
            raise UntraceableError(f"it reduces over dimension {dim if axis is None else axis} of a vector")
        if not x.is_vector:
            raise UntraceableError("it reduces a single number")
        return function(x, **rest)

    return reduce


def _sum(x: Symbol) -> Symbol:
    return primitive("sum", x, attribute=0) if x.is_vector else x


def _amax(x: Symbol) -> Symbol:
    return primitive("max", x, attribute=0)


def _mean(x: Symbol) -> Symbol:
    return _sum(x) / x.tape.record("size", 0, (), False)


def _var(x: Symbol, dim: Any = None, unbiased: bool = True, *, correction: float = 1, **rest: Any) -> Symbol:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    freedom = _clamp(x.tape.record("size", 0, (), False) - correction * unbiased, 0)
    return _fold(_sum)((x - _mean(x)).square(), dim, **rest) / freedom


def _logsumexp(x: Symbol) -> Symbol:
    top = _amax(x).detach()
    shift = _where(top.isinf(), 0, top)
    return _sum((x - shift).exp()).log() + shift


def _softmax(x: Symbol, dim: int = -1, _stacklevel: int = 3, dtype: None = None) -> Symbol:
    powers = (x - x.amax(dim).detach()).exp()
    return powers / _sum(powers)


def _norm(x: Symbol, p: Any = 2, dim: Any = None, keepdim: bool = False, **others: Any) -> Symbol:
    p = others.pop("ord", p)
    p = 2 if p is None or (isinstance(p, str) and p == "fro") else p
    if any(value is not None for value in others.values()) or not (isinstance(p, (int, float)) and p >= 0):
        raise UntraceableError("it takes a norm with options that have no compiled form")
    special = {0: lambda: _sum(x != 0), 1: lambda: _sum(abs(x)), math.inf: lambda: _amax(abs(x))}
    return _fold(lambda _: special[p]() if p in special else weighted_norm(x, 1, p))(x, dim)


def _extreme(elementwise: str, fold: str) -> Callable[..., Symbol]:
    def extreme(x: Any, other: Any = None) -> Symbol:
        if isinstance(other, int):
            raise UntraceableError(f"it asks for indices as well as values; use {fold}")
        return VOCABULARY[fold](x) if other is None else primitive(elementwise, x, other)

    return extreme


def _pow(base: Any, exponent: Any) -> Symbol:
    fixed = isinstance(exponent, (int, float))
    return primitive("pow", base, base.tape.constant(exponent) if fixed else exponent)


def _where(condition: Any, chosen: Any, otherwise: Any) -> Symbol:
    return primitive("where", condition, chosen, otherwise)


def _clamp(x: Symbol, min: Any = None, max: Any = None) -> Symbol:
    x = x if min is None else primitive("at_least", x, min)
    return x if max is None else primitive("at_most", x, max)


def _relu(x: Symbol, inplace: bool = False) -> Symbol:
    if inplace:
        raise UntraceableError("it works in place")
    return _where(x <= 0, 0, x)


def _getitem(x: Symbol, index: Any) -> Symbol:
    if isinstance(index, tuple) and len(index) == 2 and index[0] is Ellipsis:
        index = index[1]
    length = x.tape.features
    if not x.is_vector or type(index) is not int or (length and not -length <= index < length):
        raise UntraceableError(f"it indexes with {index!r}; only one feature at a time has a compiled form")
    place = x.tape.constant(index) + (x.tape.record("size", 0, (), False) if index < 0 else 0)
    return _sum(_where(x.tape.record("position", 0, (), True) == place, x, 0))


def _normalize(x: Symbol, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Symbol:
    return x / _clamp(_norm(x, p, dim), eps)


def _cosine_similarity(x: Symbol, y: Symbol, dim: int = 1, eps: float = 1e-8) -> Symbol:
    return _sum(_normalize(x, 2, dim, eps) * _normalize(y, 2, dim, eps))


def _dot(x: Any, y: Any, dim: int = -1) -> Symbol:
    return _fold(_sum)(primitive("mul", x, y), dim)


def _as_real(x: Symbol, dtype: torch.dtype = torch.float32) -> Symbol:
    if dtype not in (torch.float32, torch.float64):
        raise UntraceableError(f"it converts to {dtype}")
    return Symbol(x.tape, x.line, x.is_vector)


def _xlogy(x: Any, y: Any) -> Symbol:
    """Zero is special only where the logarithm is not finite, so that it has its derivative elsewhere."""
    return _where((x == 0) & ((y <= 0) | (y == math.inf)), 0, x * y.log())


def _remainder(x: Any, modulus: Any) -> Symbol:
    rest = primitive("fmod", x, modulus)
    return _where((rest != 0) & ((rest < 0) != (modulus < 0)), rest + modulus, rest)


def _cosine_of_sine(x: Symbol) -> Symbol:
    return primitive("sqrt", (1 - x) * (1 + x))


VOCABULARY.update({name: functools.partial(primitive, name) for name in _ELEMENTWISE})
VOCABULARY.update(
    {
        "add": _arithmetic("add", "or"),
        "mul": _arithmetic("mul", "and"),
        "pow": _pow,
        "where": _where,
        "clamp": _clamp,
        "clamp_min": lambda x, min: _clamp(x, min),
        "clamp_max": lambda x, max: _clamp(x, None, max),
        "relu": _relu,
        "gt": lambda a, b: primitive("lt", b, a),
        "ge": lambda a, b: primitive("le", b, a),
        "logical_and": lambda a, b: primitive("and", a, b),
        "logical_or": lambda a, b: primitive("or", a, b),
        "logical_xor": lambda a, b: primitive("ne", a != 0, b != 0),
        "logical_not": lambda a: primitive("not", a),
        "and": _bitwise("logical_and"),
        "or": _bitwise("logical_or"),
        "xor": _bitwise("logical_xor"),
        "invert": _bitwise("logical_not"),
        "isnan": lambda x: x != x,
        "isinf": lambda x: abs(x) == math.inf,
        "isfinite": lambda x: abs(x) < math.inf,
        "ceil": lambda x: -(-x).floor(),
        "remainder": _remainder,
        "reciprocal": lambda x: 1 / x,
        "rsqrt": lambda x: 1 / x.sqrt(),
        "exp2": lambda x: (x * math.log(2)).exp(),
        "log2": lambda x: x.log() / math.log(2),
        "log10": lambda x: x.log() / math.log(10),
        "xlogy": _xlogy,
        "tan": lambda x: x.sin() / x.cos(),
        "atan": lambda x: primitive("atan2", x, 1),
        "asin": lambda x: primitive("atan2", x, _cosine_of_sine(x)),
        "acos": lambda x: primitive("atan2", _cosine_of_sine(x), x),
        "sinh": lambda x: (x.expm1() - (-x).expm1()) / 2,
        "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
        "acosh": lambda x: ((x - 1) + (x - 1).sqrt() * (x + 1).sqrt()).log1p(),
        "float": _as_real,
        "double": _as_real,
        "to": _as_real,
        "bool": lambda x: x != 0,
        "size": lambda x, dim=None: x.shape if dim is None else x.shape[dim],
        "numel": lambda x: x.shape[0] if x.is_vector else 1,
        "getitem": _getitem,
        "sum": _fold(_sum),
        "mean": _fold(_mean),
        "amax": _fold(_amax),
        "amin": _fold(lambda x: -_amax(-x)),
        "max": _extreme("maximum", "amax"),
        "min": _extreme("minimum", "amin"),
        "any": _fold(lambda x: _sum(x != 0) > 0),
        "all": _fold(lambda x: _sum(x == 0) == 0),
        "count_nonzero": _fold(lambda x: _sum(x != 0)),
        "var": _var,
        "std": lambda *args, **options: _var(*args, **options).sqrt(),
        "logsumexp": _fold(_logsumexp),
        "softmax": _softmax,
        "norm": _norm,
        "dist": lambda x, y, p=2: _norm(x - y, p),
        "dot": _dot,
        "normalize": _normalize,
        "cosine_similarity": _cosine_similarity,
    }
)
VOCABULARY.update({alias: VOCABULARY[name] for alias, name in _ALIASES.items()})
