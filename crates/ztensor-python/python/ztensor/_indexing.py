"""Indices as boxes that the library can read, and boxes as pieces of a bounded size."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

# What goes between the brackets.
Index = Any
# The start and the end on each axis.
Box = Sequence[tuple[int, int]]
# A whole tensor by its name, or a box of one.
Wanted = str | tuple[str, Box]

WHOLE = slice(None)


class Selection(NamedTuple):
    """The smallest box that holds what an index selects, and how to get that out of the box."""

    box: Box
    # It has no negative step, since torch takes none. Empty if all of the box is wanted.
    rest: tuple[Index, ...]
    # The axes of the result that are then to be reversed.
    reversed_axes: list[int]


def is_basic(index: Index) -> bool:
    """Whether it has only integers, slices, `...` and `None`."""
    return all(
        item is None
        or item is ...
        or (isinstance(item, int | np.integer | slice) and not isinstance(item, bool))
        for item in _items(index)
    )


def select(shape: Sequence[int], index: Index) -> Selection:
    """`index` must be basic."""
    box: list[tuple[int, int]] = []
    rest: list[Index] = []
    reversed_axes = []
    for item in _spelled_out(_items(index), len(shape)):
        if item is None:
            rest.append(None)
            continue
        length = shape[len(box)]
        if isinstance(item, slice):
            chosen = range(length)[item] or range(0)
            if chosen.step < 0:
                chosen = chosen[::-1]
                reversed_axes.append(len(rest) - rest.count(0))
            box.append((chosen.start, chosen[-1] + 1 if chosen else 0))
            rest.append(slice(None, None, chosen.step) if chosen.step > 1 else WHOLE)
        elif -length <= item < length:
            start = int(item) % length
            box.append((start, start + 1))
            rest.append(0)
        else:
            raise IndexError(f"index {item} is out of bounds for axis {len(box)} of size {length}")
    is_all = not reversed_axes and all(item is WHOLE for item in rest)
    return Selection(box, () if is_all else tuple(rest), reversed_axes)


def pieces(box: Box, most_values: int) -> Iterator[Box]:
    """Cuts a box into smaller ones whose values follow each other in row-major order."""
    lengths = [end - start for start, end in box]
    if math.prod(lengths) <= most_values:
        yield box
        return
    axis = next(a for a in range(len(box)) if math.prod(lengths[a + 1 :]) <= most_values)
    step, (start, end) = most_values // math.prod(lengths[axis + 1 :]), box[axis]
    for outer in itertools.product(*(range(*bounds) for bounds in box[:axis])):
        for first in range(start, end, step):
            cut = (first, min(first + step, end))
            yield [*((at, at + 1) for at in outer), cut, *box[axis + 1 :]]


def whole_box(shape: Sequence[int]) -> Box:
    return [(0, length) for length in shape]


def slices(box: Box) -> tuple[Index, ...]:
    """The `...` keeps an array without axes from turning into a scalar."""
    return (*(slice(*bounds) for bounds in box), ...)


def _items(index: Index) -> tuple[Index, ...]:
    return index if isinstance(index, tuple) else (index,)


def _spelled_out(items: tuple[Index, ...], rank: int) -> list[Index]:
    """With one item for each axis, beside any `None`."""
    used = sum(item is not None and item is not ... for item in items)
    gaps = [place for place, item in enumerate(items) if item is ...]
    if len(gaps) > 1:
        raise IndexError("an index can have only one `...`")
    if used > rank:
        raise IndexError(f"{used} indices are too many for {rank} dimensions")
    gap = gaps[0] if gaps else len(items)
    return [*items[:gap], *[WHOLE] * (rank - used), *items[gap + 1 :]]
