"""Decide from a salted hash of a unit whether it is in an experiment's traffic or its holdback."""

import secrets
from functools import cached_property
from hashlib import blake2b

from service.domain.compiled_config import CompiledConfig
from service.domain.rollout.slots import (
    ALL_SLOTS,
    SLOT_COUNT,
    Slots,
    convert_share_to_count,
    has_slot,
)
from service.domain.rollout.state import RolloutState


class SlotHash:
    """Maps units to slots. Hashes with a different `purpose` or `salt` are independent."""

    def __init__(self, purpose: bytes, salt: bytes) -> None:
        self._hash = blake2b(key=blake2b(salt).digest(), person=purpose, digest_size=8)

    def get_slot(self, name: str | None) -> int:
        """Return the slot of the unit `name`. A request with no unit gets a random slot."""
        if name is None:
            return secrets.randbelow(SLOT_COUNT)
        digest = self._hash.copy()
        digest.update(name.encode())
        return int.from_bytes(digest.digest()) % SLOT_COUNT


class Admission:
    """The units that `config` admits, as of `state`.

    The salt is the layer's name, or else the experiment's `secret`. A `name` is a unit's least
    name, so that all its aliases get one answer. Changing the hash would move the units of running
    experiments.
    """

    def __init__(self, config: CompiledConfig, state: RolloutState, secret: bytes) -> None:
        self.is_restricted = config.layer is not None or config.traffic < 1
        self._config, self._state, self._secret = config, state, secret
        self._own_slots = [0, convert_share_to_count(config.traffic)]

    @property
    def slots(self) -> Slots:
        """The slots in the traffic."""
        layer_slots = self._state.layer_slots
        return self._own_slots if layer_slots is None else layer_slots

    def is_in_traffic(self, name: str | None) -> bool:
        """Whether the slot of `name` is in the traffic."""
        slots = self.slots
        return slots == ALL_SLOTS or has_slot(slots, self._traffic_hash.get_slot(name))

    def was_recently_outside(self, name: str, now: int) -> bool:
        """Whether `name` was outside the traffic at a choice whose reward can arrive at `now`."""
        rollout = self._state
        if rollout.earlier_slots is None or now > rollout.earlier_slots_expire_at:
            return False
        return not has_slot(rollout.earlier_slots, self._traffic_hash.get_slot(name))

    def is_in_holdback(self, name: str | None) -> bool:
        """Whether `name` is in the holdback's share, which is independent of the traffic."""
        return self._holdback_hash.get_slot(name) < convert_share_to_count(self._config.holdback)

    @cached_property
    def _traffic_hash(self) -> SlotHash:
        layer = self._config.layer
        return SlotHash(b"layer", layer.encode()) if layer else SlotHash(b"traffic", self._secret)

    @cached_property
    def _holdback_hash(self) -> SlotHash:
        return SlotHash(b"holdback", self._secret)
