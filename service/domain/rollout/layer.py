"""Divide the slots of a layer between its experiments."""

import msgspec

from service.common.errors import Problem
from service.domain.rollout.slots import (
    ALL_SLOTS,
    SLOT_COUNT,
    Slots,
    count_slots,
    intersect_slots,
    subtract_slots,
    take_slots,
    unite_slots,
)
from service.domain.stored_struct import StoredStruct


class LayerMember(StoredStruct):
    """An experiment whose units no other experiment of its layer may enrol."""

    held_slots: Slots = msgspec.field(default_factory=list)
    """Empty once the experiment has stopped."""
    used_slots: Slots = msgspec.field(default_factory=list)
    """Every slot that it has ever held, and so may have units in."""
    is_stopped: bool = False
    can_resume: bool = False
    keeps_units: bool = False
    """Whether it has stopped, and still serves its enrolled units their arms."""


class Layer:
    """The layer `name`, with its `members` by experiment ID. No two members hold the same slot."""

    def __init__(self, name: str, members: dict[int, LayerMember]) -> None:
        self.name, self.members = name, members
        self.modified_ids: set[int] = set()

    def claim_slots(self, experiment_id: int, current_slots: Slots, count: int) -> Slots:
        """Resize the `current_slots` of `experiment_id` to `count`, and return them.

        If too few are free, raises `layer_full` and changes nothing. A stopped member whose slots
        are taken can no longer resume, because its units may then be enrolled again.
        """
        others = {key: member for key, member in self.members.items() if key != experiment_id}
        held_slots = unite_slots(member.held_slots for member in others.values())
        free_slots = subtract_slots(ALL_SLOTS, held_slots)
        if count > (free_count := count_slots(free_slots)):
            detail = (
                f"traffic: is {count / SLOT_COUNT:g}; expected at most "
                f"{free_count / SLOT_COUNT:g}, which the other experiments of the layer "
                f"{self.name!r} leave free. Lower their traffic, or stop one."
            )
            raise Problem(409, "layer_full", detail)

        used_slots = self.members.get(experiment_id, LayerMember()).used_slots
        unused_slots = subtract_slots(free_slots, self._list_slots_of_others(experiment_id))
        slots = take_slots(current_slots, count)
        for preferred_slots in (intersect_slots(free_slots, used_slots), unused_slots, free_slots):
            added_slots = subtract_slots(preferred_slots, slots)
            slots = unite_slots((slots, take_slots(added_slots, count - count_slots(slots))))

        self.members[experiment_id] = LayerMember(slots, unite_slots((used_slots, slots)))
        self.modified_ids.add(experiment_id)
        added_slots = subtract_slots(slots, current_slots)
        for other_id, other in others.items():
            if other.can_resume and intersect_slots(other.used_slots, added_slots):
                self.release_slots(other_id, can_resume=False, keeps_units=other.keeps_units)
        return slots

    def release_slots(self, experiment_id: int, *, can_resume: bool, keeps_units: bool) -> None:
        """Free the slots of the stopped `experiment_id`.

        It remains a member while it `can_resume` or `keeps_units`. Neither can become true again.
        """
        if (member := self.members.get(experiment_id)) is None:
            return
        member.can_resume = can_resume and (member.can_resume or not member.is_stopped)
        member.held_slots, member.is_stopped, member.keeps_units = [], True, keeps_units
        if not (member.can_resume or keeps_units):
            del self.members[experiment_id]
        self.modified_ids.add(experiment_id)

    def has_shared_slots(self, experiment_id: int) -> bool:
        """Whether another member may have units in the slots that `experiment_id` holds."""
        held_slots = self.members[experiment_id].held_slots
        return bool(intersect_slots(held_slots, self._list_slots_of_others(experiment_id)))

    def _list_slots_of_others(self, experiment_id: int) -> Slots:
        return unite_slots(
            member.used_slots for key, member in self.members.items() if key != experiment_id
        )
