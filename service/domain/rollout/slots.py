"""Sets of slots. A hash maps each unit to one slot, and an experiment admits a set of them."""

from bisect import bisect_right
from collections.abc import Iterable

SLOT_COUNT = 1_000_000

Slots = list[int]
"""The start and the exclusive end of each range of slots, in ascending order."""
ALL_SLOTS: Slots = [0, SLOT_COUNT]


def convert_share_to_count(share: float) -> int:
    """Return the number of slots in `share`, rounded down so that shares with a sum of 1 fit."""
    return int(share * SLOT_COUNT + 1e-6)


def has_slot(slots: Slots, slot: int) -> bool:
    """Return whether `slots` contains `slot`."""
    return bisect_right(slots, slot) % 2 == 1


def count_slots(slots: Slots) -> int:
    """Return the size of `slots`."""
    return sum(slots[1::2]) - sum(slots[::2])


def take_slots(slots: Slots, count: int) -> Slots:
    """Return the lowest `count` of `slots`, or all of them if there are fewer."""
    taken: Slots = []
    for start, end in zip(slots[::2], slots[1::2], strict=True):
        if (size := min(end - start, count)) > 0:
            taken += start, start + size
            count -= size
    return taken


def unite_slots(slot_sets: Iterable[Slots]) -> Slots:
    """Return the slots that are in any of `slot_sets`."""
    union: Slots = []
    ranges = (pair for slots in slot_sets for pair in zip(slots[::2], slots[1::2], strict=True))
    for start, end in sorted(ranges):
        if union and start <= union[-1]:
            union[-1] = max(union[-1], end)
        else:
            union += start, end
    return union


def intersect_slots(first: Slots, second: Slots) -> Slots:
    """Return the slots that are in both `first` and `second`."""
    return subtract_slots(first, subtract_slots(first, second))


def subtract_slots(first: Slots, second: Slots) -> Slots:
    """Return the slots of `first` that are not in `second`."""
    bounds: Slots = []
    for slot in sorted({*first, *second}):
        is_kept = has_slot(first, slot) and not has_slot(second, slot)
        if is_kept != (len(bounds) % 2 == 1):
            bounds.append(slot)
    return bounds
