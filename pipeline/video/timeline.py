"""Which frames a cut keeps, and when each is shown. Times are exact fractions of a second."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from pipeline.config import Cut

T = TypeVar("T")

# Matroska rounds times to the millisecond, and so do people.
SLACK = Fraction(1, 1500)
# A cut falls between frames, unless that would move it by more than this, as in a slide show.
HELD = Fraction(1, 8)


class Shown(NamedTuple, Generic[T]):
    frame: T
    start: Fraction
    end: Fraction


def exact(number: float) -> Fraction:
    return Fraction(number).limit_denominator(1_000_000) or Fraction(number)


def select(frames: Iterable[Shown[T]], cut: Cut) -> Iterator[Shown[T]]:
    """The frames that the cut keeps, of those that follow each other without gaps. Reads no further than it must."""
    kept = _between(frames, exact(cut.start), None if cut.end is None else exact(cut.end))
    return islice(_sample(kept, 1 / exact(cut.fps)) if cut.fps else kept, cut.max_frames)


def _between(frames: Iterable[Shown[T]], start: Fraction, end: Fraction | None) -> Iterator[Shown[T]]:
    for shown in frames:
        last = end is not None and shown.end >= end - SLACK
        if end is not None and shown.end > end + HELD:
            shown = shown._replace(end=end)
        if shown.start >= start - SLACK:
            yield shown
        elif last or shown.end > start + HELD:
            yield shown._replace(start=start, end=max(shown.end, start + SLACK))
        if last:
            return


def _sample(frames: Iterable[Shown[T]], period: Fraction) -> Iterator[Shown[T]]:
    """The frame on screen at each tick. One that outlasts a period is kept once, at its own time."""
    kept: Shown[T] | None = None
    tick = end = Fraction(0)
    for shown in frames:
        tick, end = shown.start if kept is None else tick, shown.end
        if kept is not None and tick >= end - SLACK:
            continue
        ticks = max(math.ceil((end - SLACK - tick) / period), 1)
        slow = end - shown.start > period + 2 * SLACK
        chosen = shown if slow else Shown(shown.frame, tick, tick + ticks * period)
        if kept is not None:
            yield kept._replace(end=chosen.start)
        kept, tick = chosen, tick + ticks * period
    if kept is not None:
        yield kept._replace(end=end) if kept.end > end + HELD else kept
