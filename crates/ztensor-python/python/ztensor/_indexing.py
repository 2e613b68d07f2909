"""Boxes of a tensor, which the library can read, and their pieces of a bounded size."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

# What goes between the brackets.
Index = Any
# The start and the end on each axis.
Box = Sequence[tuple[int, int]]
# A whole tensor by its name, or a box of one.
Wanted = str | tuple[str, Box]
# What to read for an index, the shape to give that if it is another, and any steps to take in it.
Selection = tuple[Wanted, Sequence[int] | None, Sequence[int] | None]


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
