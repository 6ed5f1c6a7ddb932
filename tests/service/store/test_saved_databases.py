"""Databases written by earlier releases must migrate and continue to work."""

import re

import pytest
from standardwebhooks import Webhook

from tests.support.apply import apply_definitions
from tests.support.client import ApiClient, assert_problem
from tests.support.mock_server import MockReply
from tests.support.process import invoke_cli
from tests.support.programs import wait_until
from tests.support.releases.save_databases import SAVED_DIRECTORY
from tests.support.releases.saved_scenarios import enrol_units
from tests.support.server import InProcessServer

ALL_FILES = sorted(path.name for path in SAVED_DIRECTORY.iterdir())
on_all_files = pytest.mark.parametrize("file_name", ALL_FILES)
# The first pair holds only the data of `add_basic_scenarios`.
on_extended_files = pytest.mark.parametrize(
    "file_name", [name for name in ALL_FILES if not name.startswith("0.1.0.")]
)


@pytest.fixture
def server(restored_url, saved):
    with InProcessServer(restored_url, now=saved["now"], private_webhooks=True) as server:
        yield server


def assert_verification_passes(api, *targets):
    for target in targets:
        result = invoke_cli(api, "verify", target)
        assert result.exit_code == 0, f"{target}: {result.output}"


def download_bundle(server, key, custodian_key, directory):
    path = directory / f"{key}.jsonl"
    with ApiClient(server.address, custodian_key) as custodian:
        path.write_bytes(custodian.get(f"/experiments/{key}/bundle").raise_for_status().content)
    return path


@on_all_files
def test_saved_database_keeps_its_data_and_accepts_traffic(server, api, saved, tmp_path):
    for saved_status in saved["listed"]:
        key, expected_totals = saved_status["key"], saved_status["totals"]
        if key == "overdue":
            # An upgrade may count its late rewards, which occurred inside their window.
            expected_totals = {"decisions": expected_totals["decisions"]}
        status = api.get_status(key)
        assert status["status"] == saved_status["status"], key
        assert expected_totals.items() <= status["totals"].items(), key
        assert (saved_status["result"] or {}).items() <= (status["result"] or {}).items(), key
    # A relative lift needs sums that only the upgrade's rebuild adds.
    control, treatment, _ = api.get_status()["arms"]
    expected_lift = treatment["lift"]["estimate"] / control["mean"]
    assert treatment["lift"]["relative"]["estimate"] == pytest.approx(expected_lift, rel=0.2)
    assert api.choose_arm("größe") == saved["choice"] | {"reason": "repeat"}
    assert api.send_reward(saved["choice"], 1) == "recorded"
    assert api.choose_arm(key="won")["arm"] == "b"
    assert api.choose_arm(key="personal", context={"age": 3})["reason"] == "assigned"
    api.create_experiment("new")

    for unit in (f"p{index}" for index in range(7, 20)):
        api.send_reward(api.choose_arm(unit, "trial"), 0)
    bundle = download_bundle(server, "trial", saved["custodian"], tmp_path)
    # The test of units and traffic verifies the other experiments of the extended files.
    assert_verification_passes(api, bundle, "e", "won", "personal", "trial")


@on_extended_files
def test_apply_edits_saved_experiments_without_conflicts(api, saved):
    definitions = [
        body | {"arms": api.get_status(key)["config"]["arms"], "description": "edited"}
        for key, body in saved["creation_bodies"].items()
    ]
    for report in apply_definitions(api, *definitions):
        assert [change["field"] for change in report["changes"]] == ["description"]


@on_extended_files
def test_configs_are_unchanged_and_creation_bodies_still_match(api, saved):
    for key, body in saved["creation_bodies"].items():
        assert api.get_status(key)["config"] == saved["configs"][key]
        response = api.post("/experiments", json=body)
        assert response.status_code == 200, f"{key}: {response.text}"

    calibrated_body = saved["creation_bodies"]["calibrated_running"]
    response = api.post("/experiments", json=calibrated_body | {"key": "calibrated_copy"})
    assert response.status_code == 201, response.text
    calibration = response.json()["config"]["trial"]["calibration"]
    assert calibration == calibrated_body["trial"]["calibration"]


@on_extended_files
def test_units_keep_their_arms_and_experiments_accept_traffic(server, api, saved):
    for summary in saved["listed"]:
        key = summary["key"]
        config, is_running = saved["configs"][key], summary["status"] == "running"
        for unit, expected in saved["assignments"][key].items():
            assignment = api.request_json(
                "GET", f"/experiments/{key}/assignment", params={"unit": unit}
            )
            for name in ("decision_id", "arm", "kit"):
                assert assignment.get(name) == expected.get(name), (key, unit)
            if is_running:
                decision_id = api.choose_arm(unit, key)["decision_id"]
                assert decision_id == expected["decision_id"], (key, unit)

        if config["trial"] and not is_running:
            response = api.post("/choose", json={"experiment": key, "unit": "new"})
            assert_problem(response, 409, "not_enrolling")
            continue
        choice = api.choose_arm("new", key)
        event = {"event_id": "order"} if config["reward"]["aggregate"] == "sum" else {}
        expected = ("assigned", "recorded") if is_running else ("winner", "ignored")
        assert (choice["reason"], api.send_reward(choice, 1, **event)) == expected, key
        assert api.get_totals(key)["decisions"] == summary["totals"]["decisions"] + is_running, key

    for key, choices in saved["skipped_choices"].items():
        reward_count = api.get_totals(key)["rewards"]
        assert api.send_reward(choices[0], 1) == "recorded"
        assert api.get_totals(key)["rewards"] == reward_count + 1
    server.advance_clock(2 * 86_400)
    server.run_monitor()
    for key in saved["skipped_choices"]:
        assert api.get_totals(key)["settled"] == api.get_totals(key)["decisions"]
    for key in saved["configs"]:
        assert api.get_log_mismatches(key) == [], key


@on_extended_files
def test_bundles_verify_and_calibrated_trial_finishes(server, api, saved, tmp_path):
    def get_unblinded_status(key):
        with ApiClient(server.address, saved["custodian_keys"][key]) as custodian:
            return custodian.get_status(key)

    for key, saved_status in saved["unblinded_statuses"].items():
        status = get_unblinded_status(key)
        assert (saved_status["result"] or {}).items() <= (status["result"] or {}).items(), key
        for name in ("commitment", "missing", "finished", "looks", "final"):
            assert status["trial"][name] == saved_status["trial"][name], (key, name)

    for key, content in saved["bundles"].items():
        (saved_bundle := tmp_path / f"{key}.saved.jsonl").write_bytes(content.encode())
        exported_bundle = download_bundle(server, key, saved["custodian_keys"][key], tmp_path)
        assert_verification_passes(api, saved_bundle, exported_bundle)

    key = "calibrated_running"
    status = api.request_json(
        "PATCH", f"/experiments/{key}", {"description": "Edited after the upgrade"}
    )
    assert status["config"] == saved["configs"][key] | {"description": "Edited after the upgrade"}
    # Participants before `rewards` have their outcome; the rest are pending or not yet enrolled.
    indices = range(status["totals"]["rewards"], status["config"]["trial"]["max_participants"])
    for choice in enrol_units(api, key, indices):
        assert api.send_reward(choice, 0) == "recorded"
    status = get_unblinded_status(key)
    assert (status["trial"]["finished"], status["result"]["guarantee"]) == (True, "simulated")
    assert_verification_passes(
        api, key, download_bundle(server, key, saved["custodian_keys"][key], tmp_path)
    )


@on_extended_files
def test_keys_keep_their_roles_and_pending_messages_are_delivered(server, api, saved, receiver):
    kit = saved["assignments"]["calibrated_running"]["p0"]["kit"]
    requests = {
        "list_webhooks": ("GET", "/webhooks", None),
        "read_status": ("GET", "/experiments/uniform", None),
        "choose_thompson": ("POST", "/choose", {"experiment": "thompson", "exclude": True}),
        "choose_uniform": ("POST", "/choose", {"experiment": "uniform", "exclude": True}),
        "resolve_kit": ("GET", f"/experiments/calibrated_running/kits/{kit}?reason=test", None),
    }
    allowed_requests = {
        "second admin": requests.keys() - {"resolve_kit"},
        "serve": {"choose_thompson", "choose_uniform"},
        "read": {"read_status"},
        "limited": {"choose_thompson"},
        "dispenser": {"resolve_kit"},
    }
    for key_name, allowed_names in allowed_requests.items():
        with ApiClient(server.address, saved["api_keys"][key_name]) as client:
            for name, (method, path, body) in requests.items():
                status_code = client.request(method, path, json=body).status_code
                assert status_code == (200 if name in allowed_names else 403), (key_name, name)

    def get_pending_count():
        (webhook,) = api.request_json("GET", "/webhooks")["webhooks"]
        assert (webhook["id"], webhook["failed"]) == (saved["webhook"]["id"], 0)
        return webhook["pending"]

    def is_outbox_empty_after_retry_delay():
        server.advance_clock(60)
        return get_pending_count() == 0

    assert get_pending_count() >= saved["webhook"]["pending"] > 0
    receiver.build_reply = lambda _request: MockReply(204)
    wait_until(is_outbox_empty_after_retry_delay)
    for request in receiver.requests:
        Webhook(saved["webhook"]["secret"]).verify(request.body, request.headers)
    received_ids = {request.headers["webhook-id"] for request in receiver.requests}
    saved_ids = set(re.findall(r"'(msg_[0-9a-f]{32})'", saved["dump"]))
    assert len(saved_ids) == saved["webhook"]["pending"]
    assert saved_ids <= received_ids


@on_extended_files
def test_upgrade_applies_current_counting_rules_once(server):
    for _ in range(2):
        assert server.api.get_totals("overdue")["rewards"] == 10 + len(range(10, 120, 4))
        assert "late_rewards" not in server.api.get_warnings("overdue")
        assert server.api.get_status("outlier")["arms"][1]["allocation"] > 0.9
        assert "outlier_reward" in server.api.get_warnings("outlier")
        # At the stop, the lower bound was barely above 0.
        assert server.api.get_status("stopped")["arms"][1]["lift"]["low"] > 0.4
        assert_verification_passes(server.api, "overdue", "outlier", "stopped")
        server.restart()


@pytest.mark.parametrize("file_name", ["0.1.0-extended.postgresql.json.gz"])
def test_concurrently_started_replicas_upgrade_each_experiment_once(restored_url, spawn_server):
    for replica in [spawn_server(restored_url), spawn_server(restored_url)]:
        api = replica.wait_until_ready().api
        assert api.get_totals("overdue")["rewards"] == 10 + len(range(10, 120, 4))
        assert_verification_passes(api, "overdue", "missing", "stopped")
        assert '"level":"error"' not in replica.log_path.read_text()
