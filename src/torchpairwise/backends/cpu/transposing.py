"""Turns samples that lie one after another into lanes, and back."""

from __future__ import annotations

from .frame import Frame, Kernel
from .values import Operand, Pointer, Value, joined


def transpose(
    frame: Frame,
    source: Pointer,
    source_pitch: Operand,
    target: Pointer,
    target_pitch: Operand,
    length: Operand,
) -> None:
    """Turn a vector's worth of rows into columns. `length` is rounded up to 16 bytes."""
    frame.call(frame.kernel.shared(_routine), source, source_pitch, target, target_pitch, length)


def _routine(kernel: Kernel) -> Frame:
    frame = kernel.routine("transpose", "ptr", "i64", "ptr", "i64", "i64")
    source, source_pitch, target, target_pitch, length = frame.arguments
    # Shuffles are fast within 16 bytes, so the loads put those pieces in their places.
    piece = 16 // kernel.variant.dtype.itemsize
    for place in frame.function.range(0, length, piece):
        pieces = [
            (Pointer(source, kernel.real) + (source_pitch * n + place)).load(piece)
            for n in range(kernel.width)
        ]
        for n, column in enumerate(_transposed([joined(pieces[n::piece]) for n in range(piece)])):
            (Pointer(target, kernel.real) + (place + n) * target_pitch).store(column)
    return frame


def _transposed(rows: list[Value]) -> list[Value]:
    """Transposes each square of `rows`. A round interleaves the first half of them with the second."""
    side, width = len(rows), rows[0].type.lanes
    orders = [
        [lane - lane % side + start + lane % side // 2 + lane % 2 * width for lane in range(width)]
        for start in (0, side // 2)
    ]
    for _ in range(side.bit_length() - 1):
        rows = [rows[n].shuffle(rows[n + side // 2], order) for n in range(side // 2) for order in orders]
    return rows
