"""No unit is enrolled in two live experiments of one layer."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import psycopg
import pytest

from service.store import layers
from tests.support.client import assert_problem
from tests.support.markers import postgresql_only, sqlite_only
from tests.support.rollout import (
    UNITS,
    WINNING_VALUES,
    edit_experiment,
    find_enrolled,
    get_verdict,
    serve_new_units,
)
from tests.support.server import InProcessServer
from tests.support.shop import WINDOW, send_alias


def post_experiment(api, key, traffic):
    body = {"key": key, "arms": ["a", "b"], "layer": "page", "traffic": traffic}
    return api.post("/experiments", json=body)


def test_lowered_share_passes_on_without_its_enrolled_units(api):
    api.create_experiment(layer="page", traffic=0.8)
    api.create_experiment("other", layer="checkout")
    first_units = find_enrolled(api, units=UNITS[:300]).keys()
    assert_problem(post_experiment(api, "f", 0.3), 409, "layer_full")
    assert_problem(api.get("/experiments/f"), 404)
    edit_experiment(api, traffic=0.1)

    post_experiment(api, "f", 0.9).raise_for_status()

    find_enrolled(api, "other")
    second_units, first_units = find_enrolled(api, "f").keys(), find_enrolled(api).keys()
    assert sorted([*first_units, *second_units]) == sorted(UNITS)
    api.post_batch("/reward/batch", [{"experiment": "f", "unit": u, "value": 1} for u in UNITS])
    assert api.get_totals("f")["unmatched"] == 0
    response = api.patch("/experiments/e", json={"traffic": 0.2, "description": "wider"})
    assert_problem(response, 409, "layer_full")
    assert api.get_status()["config"]["description"] == ""


@sqlite_only
@pytest.mark.parametrize("request_line", ["POST /stop", "POST /archive", "DELETE "])
def test_ending_an_experiment_frees_its_share_and_its_units(api, request_line):
    api.create_experiment(layer="page")
    find_enrolled(api, units=UNITS[:20])
    api.post_action("pause")
    assert_problem(post_experiment(api, "f", 0.01), 409, "layer_full")
    method, path = request_line.split(" ")

    api.request(method, f"/experiments/e{path}").raise_for_status()

    post_experiment(api, "f", 1).raise_for_status()
    assert len(find_enrolled(api, "f", UNITS[:20])) == 20


def test_alias_keeps_a_person_in_one_experiment(api):
    for key in ("e", "f"):
        api.create_experiment(key, layer="page", traffic=0.5)
    names = {unit: f"anonymous-{unit}" for unit in UNITS[:30]}
    find_enrolled(api, units=UNITS[:15])
    for unit, name in names.items():
        send_alias(api, unit, name)

    second_names = find_enrolled(api, "f", list(names.values()))

    first_names = [names[unit] for unit in find_enrolled(api, units=list(names))]
    assert sorted([*first_names, *second_names]) == sorted(names.values())


@sqlite_only
def test_choice_in_a_layer_needs_a_unit(api):
    api.create_experiment(layer="page")
    assert "unit" in assert_problem(api.post("/choose", json={"experiment": "e"}), 422)


@sqlite_only
@pytest.mark.parametrize("is_archived", [False, True])
def test_units_that_keep_their_arms_under_notify_stay_out_of_the_layer(api, is_archived):
    api.create_experiment(layer="page", stopping={"action": "notify"})
    units = list(serve_new_units(api, 100, WINNING_VALUES))
    post_experiment(api, "f", 1).raise_for_status()

    assert list(find_enrolled(api, "f", [*units, "newcomer"])) == ["newcomer"]
    if is_archived:
        api.post_action("archive")
    else:
        edit_experiment(api, serve="b")
    assert not find_enrolled(api, "e", units)
    assert len(find_enrolled(api, "f", units)) == 100


@sqlite_only
@pytest.mark.parametrize(("next_traffic", "expected_status"), [(0.5, "running"), (0.6, "stopped")])
def test_overturned_result_resumes_only_if_its_share_is_untouched(
    server, api, next_traffic, expected_status
):
    api.create_experiment(layer="page", traffic=0.5, reward=WINDOW, stopping={})
    choices, occurred_at = api.enrol_units(UNITS[:300]), server.format_time()
    api.send_rewards([choice for choice in choices if choice["arm"] == "b"], 1)
    server.advance_clock(111)
    assert get_verdict(api) == ("best_arm", "b")
    post_experiment(api, "f", next_traffic).raise_for_status()

    api.send_rewards([c for c in choices if c["arm"] == "a"], 1, occurred_at=occurred_at)

    status = api.get_status()
    assert (status["status"], status["result"]["supported"]) == (expected_status, False)
    assert post_experiment(api, "g", 0.4).is_success == (expected_status == "stopped")


@postgresql_only
def test_edits_and_choices_on_two_replicas_share_no_unit(server, rng):
    keys = ("e", "f", "g")
    for key in keys:
        server.api.create_experiment(key, layer="page", traffic=0.2)

    def edit_and_choose(api, steps):
        for step, (edited_key, traffic) in enumerate(steps):
            response = api.patch(f"/experiments/{edited_key}", json={"traffic": traffic})
            assert response.status_code in (200, 409), response.text
            units = UNITS[10 * step : 10 * step + 30]
            requests = [{"experiment": key, "unit": unit} for unit in units for key in keys]
            api.post_batch("/choose/batch", requests)

    with InProcessServer(server.url) as other_server, ThreadPoolExecutor(2) as pool:
        steps = [[(rng.choice(keys), rng.randrange(9) / 10) for _ in range(20)] for _ in range(2)]
        list(pool.map(edit_and_choose, (server.api, other_server.api), steps))

    unit_sets = [{row["unit"] for row in server.api.export_rows(key)} for key in keys]
    assert all(unit_sets)
    assert not any(first & second for first, second in combinations(unit_sets, 2))
    assert sum(server.api.get_status(key)["config"]["traffic"] for key in keys) < 1 + 1e-9


@postgresql_only
def test_only_an_aliased_unit_waits_for_the_lock_of_its_layer(server, api):
    api.create_experiment(layer="page")
    send_alias(api, "u", "anonymous-9")
    with ThreadPoolExecutor(1) as pool:
        with psycopg.connect(server.url) as connection:
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [layers.get_lock_id("page")])
            future = pool.submit(api.choose_arm, "u")
            assert [api.choose_arm(unit)["reason"] for unit in UNITS[:5]] == ["assigned"] * 5
            assert not future.done()
        assert future.result()["reason"] == "assigned"


@postgresql_only
def test_replicas_stop_experiments_of_two_layers_in_opposite_orders(server):
    def prepare_rewards(api, layer_names):
        requests = []
        for layer in layer_names:
            key = f"{layer}-{layer_names}"
            api.create_experiment(key, policy="uniform", layer=layer, traffic=0.5)
            requests += [
                {"decision_id": choice["decision_id"], "value": WINNING_VALUES(choice["arm"])}
                for choice in api.enrol_units(UNITS[:200], key)
            ]
        return requests

    with InProcessServer(server.url) as other_server, ThreadPoolExecutor(2) as pool:
        apis = server.api, other_server.api
        batches = list(map(prepare_rewards, apis, ("xy", "yx")))
        receipts = pool.map(
            lambda api, batch: api.post_batch("/reward/batch", batch), apis, batches
        )
        assert {receipt["status"] for batch in receipts for receipt in batch} == {"stopped"}
