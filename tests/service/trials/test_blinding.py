"""Only a trial's own roles can read its allocations and results."""

import json
import re

import pytest
from sqlalchemy import select

from service.store.tables import outbox
from tests.support.client import ApiClient, assert_problem, list_routes
from tests.support.server import InProcessServer
from tests.support.trial import TrialDriver

ARMS = ("zz-placebo", "zz-drug", "zz-other")
AUDIT_REASON = {"reason": "a test"}
UNBLINDING_PATTERN = re.compile(
    r'zz-|"(probability\w*|allocation|mean|reward_sum|lift)":[^n]|"eliminated"|"winner"'
)


def collect_responses(trial, clients):
    """Yield (path, body) of every GET route and of several mutations, for each of `clients`.

    The arm list and the control of the trial's design are public, so they are removed.
    """
    config, kit = trial.creation_response["config"], trial.enrolled[0]["kit"]
    dry_run = {"dry_run": True} | AUDIT_REASON
    requests = [
        ("GET", path.format(key="e", code=kit), None)
        for method, path in map(str.split, list_routes(trial.api))
        if method == "GET"
    ]
    requests += [
        ("POST", "/choose", {"experiment": "e", "unit": "p0"}),
        ("POST", "/choose/batch", {"requests": [{"experiment": "e", "unit": "p1"}]}),
        ("POST", "/reward", {"experiment": "e", "unit": "p0", "value": 7}),
        ("POST", "/experiments", {"key": "e", "arms": ARMS, "trial": config["trial"]}),
        ("PATCH", "/experiments/e", {"description": "edited"}),
        ("POST", "/experiments/e/corrections", {"unit": "p0", "value": 1} | dry_run),
        ("POST", "/experiments/e/voids", {"units": ["p0"]} | dry_run),
        ("POST", "/experiments/e/resume", None),
    ]
    arms_json = json.dumps(config["arms"], separators=(",", ":"))
    query = {"unit": "p0"} | AUDIT_REASON
    for client in clients:
        for method, path, body in requests:
            text = client.request(method, path, json=body, params=query).text
            yield path, text.replace(arms_json, "").replace('"control":"zz-placebo"', "")


def test_no_route_reveals_arms_or_results_to_blinded_roles(database_url, caplog):
    server = InProcessServer(database_url, private_webhooks=True)
    api = server.api
    # This URL returns 404, so the message stays in the outbox, where the test reads it.
    api.request_json("POST", "/webhooks", {"url": f"{server.address}/unknown-route"})
    trial = TrialDriver(
        api, arms=ARMS, design={"burn_in": 120, "looks": [30, 90], "futility": 0.01}
    )
    clients = [api]
    for role in ("serve", "read"):
        api_key = api.request_json("POST", "/keys", {"name": role, "role": role})
        clients.append(ApiClient(server.address, api_key["key"]))

    for participant_count, outcomes_by_arm in (
        (30, {"zz-placebo": 1, "zz-drug": 1, "zz-other": 0}),
        (60, {"zz-placebo": 0, "zz-drug": 1}),
    ):
        trial.enrol_participants(participant_count)
        trial.report_outcomes(outcomes_by_arm.get)
        server.run_monitor()
        for path, text in collect_responses(trial, clients):
            assert not UNBLINDING_PATTERN.search(text), (path, text)
    status = trial.get_unblinded_status()
    assert (status["result"]["winner"], status["arms"][2]["state"]) == ("zz-drug", "eliminated")
    with server.database.begin_read() as (connection, _):
        (message,) = connection.scalars(select(outbox.c.body))
    assert json.loads(message)["data"] == {"experiment": "e", "result": None}
    assert "zz-" not in caplog.text
    server.stop()


def test_only_custodian_creates_trial_keys_and_unblinding_is_audited(api):
    trial = TrialDriver(api)
    custodian, kit = trial.custodian, trial.enrol_participants(1)[0]["kit"]
    repeated_creation = api.create_experiment(
        arms=("placebo", "drug"), seed=None, trial={"max_participants": 120}
    )
    assert "custodian_key" not in repeated_creation
    for client, key_fields in (
        (api, {"role": "unblinded", "experiments": ["e"]}),
        (api, {"role": "dispenser", "experiments": ["e"]}),
        (custodian, {"role": "admin"}),
        (custodian, {"role": "unblinded", "experiments": ["f"]}),
    ):
        assert_problem(client.post("/keys", json={"name": "n"} | key_fields), 403)
    (custodian_key,) = custodian.request_json("GET", "/keys")["keys"]
    assert_problem(api.delete(f"/keys/{custodian_key['id']}"), 403)
    assert_problem(custodian.delete(f"/keys/{custodian_key['id']}"), 409)

    api_key = custodian.request_json("POST", "/keys", {"name": "pharmacy", "role": "dispenser"})
    dispenser, kits_path = ApiClient(api.base_url, api_key["key"]), "/experiments/e/kits"
    assert_problem(dispenser.get(f"{kits_path}/{kit}"), 422)
    assert_problem(dispenser.get(f"{kits_path}/AAAA-AAAA-AAAA", params=AUDIT_REASON), 404)
    unnormalized_kit = kit.lower().replace("-", " ")
    resolved = dispenser.request_json("GET", f"{kits_path}/{unnormalized_kit}", params=AUDIT_REASON)
    assert resolved["arm"] == trial.export_rows()[0]["arm"]
    entries = api.get_audit_entries()[1:]
    assert [(entry["action"], entry["actor"], entry["detail"]) for entry in entries] == [
        ("kit_resolved", "pharmacy", {"kit": kit}),
        ("unblinded_read", custodian_key["name"], {"of": "export"}),
    ]


@pytest.mark.parametrize("is_blinded", [True, False])
def test_only_open_label_trial_returns_the_arm_and_never_its_probability(shared_api, is_blinded):
    key = f"blinded-{is_blinded}"
    (choice,) = TrialDriver(shared_api, key, design={"blinded": is_blinded}).enrol_participants(1)
    assignment = shared_api.request_json("GET", f"/experiments/{key}/assignment?unit=p0")
    for response in (choice, assignment):
        assert ("arm" in response) == (not is_blinded)
        assert "probability" not in response
    assert shared_api.get_status(key)["arms"] == []
