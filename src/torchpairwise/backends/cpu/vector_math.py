"""Elementary functions on scalars and vectors. LLVM would call the C library once per lane.

Exponentials flush results below twice the smallest normal number to zero: multiplying by a subnormal one
costs some processors a hundred cycles.
"""

from __future__ import annotations

import math

from ..lowering import FORMATS
from ..polynomials import coefficients
from .values import Value, fma, intrinsic, larger, select, smaller

# Constants in pieces with few enough bits that their products with a small integer are exact.
_LN2_PIECES = {
    "float": (0.693359375, -2.1219444005469057e-4),
    "double": (0.6931471803691238, 1.9082149292705877e-10),
}
# Those for float32 are exact only in a fused multiply-add.
_HALF_PI_PIECES = {
    "float": (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    "double": (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21),
}
_LARGEST_REDUCED_ANGLE = {"float": 3e4, "double": 1e6}


def _polynomial(name: str, x: Value, factor: float = 1) -> Value:
    *rest, top = (factor * coefficient for coefficient in coefficients(name, x.type.element == "double"))
    result = x.like(top)
    for coefficient in reversed(rest):
        result = fma(result, x, coefficient)
    return result


def _avx512(name: str, *values: Value, immediate: int | None = None) -> Value | None:
    """An AVX-512 instruction with no portable spelling, if `values` fill its registers."""
    type, function = values[0].type, values[0].function
    if type.bits * type.lanes != 512 or not function.module.target.has("avx512f"):
        return None
    full = f"llvm.x86.avx512.mask.{name}.p{'s' if type.element == 'float' else 'd'}.512"
    rest = [f"i32 {immediate}"] * (immediate is not None) + [f"{type} poison", f"i{type.lanes} -1", "i32 4"]
    return function.each(
        type,
        lambda *parts: function.calling(type, full, [f"{type} {part}" for part in parts] + rest),
        *values,
    )


def nearest(x: Value) -> Value:
    """The nearest integer, ties to even."""
    if x.function.module.target.features:
        return intrinsic("roundeven", x)
    whole = 2.0 ** FORMATS[x.type.element].mantissa
    return select(abs(x) < whole, intrinsic("copysign", (abs(x) + whole) - whole, x), x)


def floor(x: Value) -> Value:
    rounded = nearest(x)
    return select(rounded > x, rounded - 1, rounded)


def _fuses(x: Value) -> bool:
    return x.function.module.target.has("fma") or not x.function.module.target.is_x86


def _any(truths: Value) -> Value:
    return truths if truths.type.lanes == 1 else truths.bitmask().ne(0)


def fmod(x: Value, modulus: Value) -> Value:
    """Exact: a fused multiply-add leaves no error, while the quotient is within one of the true one."""
    if not _fuses(x):
        return x % modulus
    size = abs(modulus)
    turns = nearest(abs(x) / size)
    rest = fma(-turns, size, abs(x))
    result = x.function.variable(intrinsic("copysign", select(rest < 0, rest + size, rest), x))
    unusual = ~((turns < 2.0 ** (FORMATS[x.type.element].mantissa - 1)) & (size < math.inf))
    with x.function.when(_any(unusual), rarely=True):
        result.value = x % modulus
    return result.value


def _scaled(x: Value, exponent: Value) -> Value:
    """`x · 2^exponent` for a whole exponent, from the smallest normal one to one past the largest."""
    if (native := _avx512("scalef", x, exponent)) is not None:
        return native
    form = FORMATS[x.type.element]
    capped = smaller(exponent, form.bias)
    power = ((capped + (form.rounder + form.bias)).as_integer() << form.mantissa).view(x.type.element)
    return x * power * (exponent - capped + 1)


def exp2(x: Value) -> Value:
    form = FORMATS[x.type.element]
    # vreduce gives 0 for an infinity, which saves the clamps.
    if (fraction := _avx512("reduce", x, immediate=8)) is not None:
        power = fma(_polynomial("exp2", fraction), fraction, 1)
        # The same bits as below, since a search compares vectors with lone pairs.
        return select(x <= 1.5 - form.bias, 0, _scaled(power, x - fraction))
    # Twice the power times half the scale: the ends of the clamp are the exponents of 0 and of infinity.
    bounded, rounder = smaller(larger(x, 1 - form.bias), form.bias + 2), form.rounder + form.bias - 1
    rounded = bounded + rounder
    fraction = bounded - (rounded - rounder)
    scale = (rounded.as_integer() << form.mantissa).view(x.type.element)
    return fma(_polynomial("exp2", fraction, 2), fraction, 2) * scale


def _exponential_parts(x: Value) -> tuple[Value, Value]:
    """`(q, n)` such that `e^x = (1 + q)·2^n`, with x clamped to where that is normal or just overflows."""
    form = FORMATS[x.type.element]
    high, low = _LN2_PIECES[x.type.element]
    x = smaller(larger(x, math.log(form.tiny)), (form.bias + 2) * math.log(2))
    n = fma(x, 1 / math.log(2), form.rounder) - form.rounder
    r = fma(n, -low, fma(n, -high, x))
    return fma(_polynomial("exp", r), r * r, r), n


def exp(x: Value) -> Value:
    q, n = _exponential_parts(x)
    return select(x < math.log(FORMATS[x.type.element].tiny), 0, _scaled(q + 1, n))


def expm1(x: Value) -> Value:
    q, n = _exponential_parts(x)
    power = _scaled(x.function.filled(q.like(1), q.type.lanes, len(q.parts)), n)
    return select(n > 60, _scaled(q + 1, n), fma(q, power, power - 1))


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def tanh(x: Value) -> Value:
    grown = expm1(2 * smaller(abs(x), 20))
    return intrinsic("copysign", grown / (grown + 2), x)


def _logarithm(x: Value, correction: Value | None = None) -> Value:
    """`log(x + correction)`, where the correction is below an ULP of x."""
    element = x.type.element
    form, (high, low) = FORMATS[element], _LN2_PIECES[element]
    subnormal = x < form.tiny
    bits = (x if correction is not None else select(subnormal, x * 2.0**form.mantissa, x)).as_integer()
    # Split at √½, so that the mantissa is on either side of 1.
    shifted = bits - x.like(math.sqrt(0.5)).as_integer()
    # Below AVX-512 there is neither a signed shift nor a conversion for 64 bits, so the exponent is biased.
    biased = (shifted + x.like(1).as_integer()).shifted_down(form.mantissa)
    f = (bits - (shifted & -(2**form.mantissa))).view(element) - 1
    n = (biased | x.like(form.rounder).as_integer()).view(element) - (form.rounder + form.bias)
    if correction is None:
        n = select(subnormal, n - form.mantissa, n)
    s = f / (f + 2)
    z = s * s
    small = n * low if correction is None else fma(n, low, correction / x)
    result = fma(n, high, fma(s, fma(_polynomial("atanh", z), z, -f), small) + f)
    special = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def log(x: Value) -> Value:
    return _logarithm(x)


def log1p(x: Value) -> Value:
    rounded = 1 + x
    return _logarithm(rounded, x - (rounded - 1))


def power(base: Value, exponent: Value) -> Value:
    """Within `1 + |exponent·log(base)|` ULPs or so."""
    size = select(exponent.eq(0) | abs(base).eq(1), 1, exp(exponent * log(abs(base))))
    half = exponent * 0.5
    whole = nearest(exponent).eq(exponent)
    signed = select(nearest(half).eq(half), size, intrinsic("copysign", size, base))
    return select(whole, signed, select((base < 0) & (base > -math.inf), math.nan, size))


def _sine(x: Value, name: str) -> Value:
    """Reduces the angle to a multiple of π/2, even for sin and odd for cos, plus a remainder."""
    function, element, quarter = x.function, x.type.element, float(name == "cos")
    wide = x if _fuses(x) else x.to("double")
    working = wide.type.element
    rounded = fma(wide, 1 / math.pi, quarter / 2) + FORMATS[working].rounder
    turns = fma(rounded - FORMATS[working].rounder, 2, -quarter)
    for piece in _HALF_PI_PIECES[working]:
        wide = fma(turns, -piece, wide)
    r = (wide.as_integer() ^ (rounded.as_integer() << wide.type.bits - 1)).view(working).to(element)
    z = r * r
    result = function.variable(fma(_polynomial("sin", z) * z, r, r))
    huge = abs(x) > _LARGEST_REDUCED_ANGLE[working]
    with function.when(_any(huge), rarely=True):
        result.value = select(huge, intrinsic(name, x), result.value)
    return result.value


def sin(x: Value) -> Value:
    return _sine(x, "sin")


def cos(x: Value) -> Value:
    return _sine(x, "cos")


def atan2(y: Value, x: Value) -> Value:
    steep = abs(y) > abs(x)
    low, high = select(steep, abs(x), abs(y)), select(steep, abs(y), abs(x))
    # Past tan(π/8), measure from the diagonal. Halving keeps the sum finite.
    diagonal = low > high * math.tan(math.pi / 8)
    shrink = select(high > 1, high.like(0.5), 1)
    t = select(diagonal, (low - high) * shrink, low) / select(diagonal, low * shrink + high * shrink, high)
    t = select(low.eq(high), 0, t)
    z = t * t
    angle = fma(_polynomial("atan", z) * z, t, t)
    angle = select(diagonal | low.eq(math.inf) & high.eq(math.inf), angle + math.pi / 4, angle)
    angle = select(steep, math.pi / 2 - angle, angle)
    return intrinsic("copysign", select(x.as_integer() < 0, math.pi - angle, angle), y)
