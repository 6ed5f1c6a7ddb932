"""`armwise verify` replays a trial from its bundle and detects modifications."""

import json
import re

import pytest

from service.trials.chain import compute_link_hash, encode_canonical_json
from tests.support.client import make_bernoulli_sampler
from tests.support.process import invoke_local_cli
from tests.support.trial import TrialDriver

AUDIT_REASON = {"reason": "a tëst"}
ONLY_DRUG_SUCCEEDS = {"placebo": 0, "drug": 1}.get


def verify_bundle(path, *flags):
    return invoke_local_cli("verify", path, *flags)


def run_trial_with_every_action(server, rng, **options):
    api = server.api
    design = {"max_participants": 60, "strata": ["a", "b"], "looks": [10, 25], "burn_in": 20}
    trial = TrialDriver(api, design=design, **options)
    sample_outcome = make_bernoulli_sampler(rng, placebo=0.5, drug=0.5)
    trial.enrol_participants(8, stratum="a")
    api.post_action("pause")
    api.post_action("resume")
    trial.enrol_participants(32, stratum="b")
    server.advance_clock(50)
    trial.report_outcomes(sample_outcome, 20)
    api.post_action("corrections", unit="p1", value=None, **AUDIT_REASON)
    api.post_action("voids", units=["p2", "p30"], **AUDIT_REASON)
    api.post_action("withdrawals", unit="p31", **AUDIT_REASON)
    api.request_json("PATCH", "/experiments/e", {"description": "größe"})
    kit_path = f"/experiments/e/kits/{trial.enrolled[0]['kit']}"
    trial.custodian.request_json("GET", kit_path, params=AUDIT_REASON)
    trial.report_outcomes(sample_outcome, 10)
    # The seed is secret, so an interim analysis may have stopped the trial and this may fail.
    api.post("/choose", json={"experiment": "e", "unit": "last", "stratum": "a"})
    api.post_action("archive")
    server.advance_clock(1_000)
    trial.report_outcomes(sample_outcome)
    api.post_action("erasures", units=["p3"])
    return trial


@pytest.mark.parametrize(
    "options", [{}, {"stopping": "betting"}, {"reward": {"window_seconds": 100}}], ids=str
)
def test_bundle_replays_trial_with_every_action(server, rng, tmp_path, options):
    trial = run_trial_with_every_action(server, rng, **options)
    path = trial.save_bundle(tmp_path / "e.jsonl")
    result = verify_bundle(path)
    assert result.exit_code == 0, result.stdout
    assert trial.creation_response["trial"]["commitment"] in result.stdout
    assert server.api.get_status()["trial"]["head"] in result.stdout
    assert '"p3"' not in path.read_text()


@pytest.fixture(scope="module")
def bundle_text(shared_api, tmp_path_factory):
    trial = TrialDriver(shared_api, "completed", design={"max_participants": 40})
    trial.run_until_stopped(ONLY_DRUG_SUCCEEDS)
    return trial.save_bundle(tmp_path_factory.mktemp("bundle") / "e.jsonl").read_text()


def swap_arm_of_record_5(lines):
    record = lines[5]["record"]
    record["arm"] = "drug" if record["arm"] == "placebo" else "placebo"


def change_winner(lines):
    (record,) = (line["record"] for line in lines[1:] if line["record"]["action"] == "stopped")
    record["hidden"]["winner"] = "placebo"


def change_design(lines):
    lines[0]["config"]["trial"]["superiority"] = 0.6


def remove_record_7(lines):
    del lines[7]


def remove_last_record(lines):
    del lines[-1]


def replace_record_3_with_array(lines):
    lines[3] = []


def recompute_hashes(lines):
    head = lines[0]["commitment"]
    for line in lines[1:]:
        head = line["hash"] = compute_link_hash(head, encode_canonical_json(line["record"]))
    lines[0] |= {"head": head, "records": len(lines) - 1}


@pytest.mark.parametrize(
    ("modifications", "expected_pattern"),
    [
        ([swap_arm_of_record_5], r"record 5\b.*hash"),
        ([swap_arm_of_record_5, recompute_hashes], r"record 5\b.*enrolled.*'arm'"),
        ([change_winner, recompute_hashes], r"record \d+.*stopped"),
        ([remove_record_7], r"record 7\b.*hash"),
        ([remove_record_7, recompute_hashes], r"record 7\b.*enrolled"),
        ([remove_last_record], r"\bhead\b"),
        ([change_design], "commitment"),
        ([replace_record_3_with_array], r"record 3\b"),
    ],
)
def test_verify_names_first_modified_record(bundle_text, tmp_path, modifications, expected_pattern):
    lines = [json.loads(line) for line in bundle_text.splitlines()]
    for modify_lines in modifications:
        modify_lines(lines)
    path = tmp_path / "e.jsonl"
    path.write_text("\n".join(map(json.dumps, lines)))
    result = verify_bundle(path)
    assert result.exit_code == 1
    assert re.search(expected_pattern, result.stdout, re.IGNORECASE), result.stdout


def test_verify_ignores_byte_order_mark_and_line_endings(bundle_text, tmp_path):
    path = tmp_path / "e.jsonl"
    path.write_text(bundle_text + "\n", "utf-8-sig", newline="\r\n")
    assert verify_bundle(path).exit_code == 0


def test_head_flag_must_match_the_hash_of_a_record(bundle_text, tmp_path):
    path = tmp_path / "e.jsonl"
    path.write_text(bundle_text)
    record_hash = json.loads(bundle_text.splitlines()[9])["hash"]
    result = verify_bundle(path, "--head", record_hash)
    assert result.exit_code == 0
    assert re.search(r"record 9\b", result.stdout)
    assert verify_bundle(path, "--head", record_hash[::-1]).exit_code == 1


def test_verify_warns_if_final_analysis_contradicts_the_result(shared_api, tmp_path):
    trial = TrialDriver(shared_api, design={"looks": [20]})
    trial.enrol_participants(100)
    trial.report_outcomes(ONLY_DRUG_SUCCEEDS, 20)
    trial.report_outcomes({"placebo": 1, "drug": 0}.get)
    status = trial.get_unblinded_status()
    assert (status["result"]["winner"], status["trial"]["final"]["winner"]) == ("drug", None)
    (warning,) = status["warnings"]
    assert warning["code"] == "final_differs"
    assert (shared_api.get_warnings(), status["arms"][1]["lift"]) == ({}, None)
    output = verify_bundle(trial.save_bundle(tmp_path / "e.jsonl")).stdout
    assert f"Warning: {warning['detail']}" in output


def test_verify_warns_if_repair_invalidates_the_result(shared_api, tmp_path):
    trial = TrialDriver(shared_api, "f", design={"looks": [20]})
    trial.run_until_stopped(ONLY_DRUG_SUCCEEDS)
    units = [f"p{index}" for index in range(17)]
    shared_api.request_json("POST", "/experiments/f/voids", {"units": units} | AUDIT_REASON)
    output = verify_bundle(trial.save_bundle(tmp_path / "f.jsonl")).stdout
    assert re.search(r"Warning: .*repair", output)
