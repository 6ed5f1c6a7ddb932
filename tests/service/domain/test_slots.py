"""Sets of slots, their division in a layer, and the hash that stored experiments depend on."""

from itertools import combinations

import pytest

from service.common.errors import Problem
from service.domain.rollout.admission import SlotHash
from service.domain.rollout.layer import Layer
from service.domain.rollout.slots import (
    SLOT_COUNT,
    convert_share_to_count,
    count_slots,
    intersect_slots,
    subtract_slots,
    take_slots,
    unite_slots,
)


def expand_slots(slots):
    assert slots == sorted(set(slots))
    return {slot for bounds in zip(slots[::2], slots[1::2], strict=True) for slot in range(*bounds)}


def test_operations_agree_with_sets(rng):
    for _ in range(100):
        first, second = (sorted(rng.sample(range(20), 2 * rng.randrange(5))) for _ in range(2))
        first_set, second_set = expand_slots(first), expand_slots(second)
        assert expand_slots(unite_slots((first, second))) == first_set | second_set
        assert expand_slots(intersect_slots(first, second)) == first_set & second_set
        assert expand_slots(subtract_slots(first, second)) == first_set - second_set
        assert expand_slots(take_slots(first, 4)) == set(sorted(first_set)[:4])


@pytest.mark.parametrize("shares", [[0.1, 0.2, 0.7], [1 / 6] * 6, [0.29, 0.57, 0.14]])
def test_shares_with_a_sum_of_one_fit(shares):
    assert SLOT_COUNT - len(shares) < sum(map(convert_share_to_count, shares)) <= SLOT_COUNT


def test_random_claims_are_disjoint_and_raising_only_adds_slots(rng):
    layer, slots_by_id = Layer("page", {}), {key: [] for key in range(4)}
    for _ in range(300):
        key, count = rng.randrange(4), rng.randrange(SLOT_COUNT // 2)
        previous = slots_by_id[key]
        if count + sum(map(count_slots, slots_by_id.values())) - count_slots(previous) > SLOT_COUNT:
            with pytest.raises(Problem):
                layer.claim_slots(key, previous, count)
            continue
        slots = slots_by_id[key] = layer.claim_slots(key, previous, count)
        assert count_slots(slots) == count
        assert intersect_slots(previous, slots) == min(previous, slots, key=count_slots)
        assert not any(intersect_slots(*pair) for pair in combinations(slots_by_id.values(), 2))


def test_claim_prefers_slots_that_no_other_member_has_used():
    layer = Layer("page", {})
    layer.claim_slots(1, layer.claim_slots(1, [], 500), 100)
    assert layer.claim_slots(2, [], 200) == [500, 700]
    assert not layer.has_shared_slots(2)


def test_hash_does_not_change_between_releases():
    assert SlotHash(b"layer", b"page").get_slot("user-42") == 410_369
