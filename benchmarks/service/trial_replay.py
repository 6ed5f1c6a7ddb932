"""Run two trials on real outcomes, from design to a verified bundle, against a running service.

    python -m benchmarks.service.trial_replay PATH/indomethacin_trial.csv PATH/stroke_trial.csv

Participants enrol in the order of the data. Each gets an outcome drawn from those of the real
patients in the same site (or month) who had the same arm.

Data: Elmunzer et al. 2012, through Peter Higgins's medicaldata (MIT); the International Stroke
Trial database (Sandercock, Niewada, Członkowska 2011), ODC-By.
"""

import argparse
import csv
import json
import random
import secrets
import subprocess
import tempfile
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from service.cli.http_client import ServiceClient
from service.common.settings import load_settings
from tests.support.client import ApiClient
from tests.support.programs import ARMWISE_EXECUTABLE


class Patient(NamedTuple):
    """One row of a real trial. `group` is the site or the month."""

    group: str
    arm: str
    outcome: int


@dataclass(frozen=True)
class Dataset:
    """A real trial. Each outcome is reported after `lag` further enrolments."""

    name: str
    arms: list[str]
    patients: list[Patient]
    lag: int
    is_stratified: bool


def load_indomethacin_trial(path: Path) -> Dataset:
    """Return the indomethacin trial, stratified by site."""
    rows = _read_csv(path)
    random.Random(1).shuffle(rows)  # The file is sorted by site, and has no dates.
    patients = [Patient(row["site"], row["rx"][2:], int(row["outcome"][0])) for row in rows]
    return Dataset("indomethacin", ["placebo", "indomethacin"], patients, 30, is_stratified=True)


def load_stroke_trial(path: Path) -> Dataset:
    """Return the aspirin comparison of the International Stroke Trial, grouped by month."""
    patients = [
        Patient(row["month"], "aspirin" if row["RXASP"] == "Y" else "none", int(row["ID14"]))
        for row in _read_csv(path)
    ]
    return Dataset("stroke", ["none", "aspirin"], patients, 150, is_stratified=False)


def calibrate_definition(dataset: Dataset, key: str, directory: Path) -> dict[str, Any]:
    """Return a calibrated definition, and save it with its report in `directory`."""
    trial: dict[str, Any] = {"max_participants": len(dataset.patients)}
    if dataset.is_stratified:
        trial["strata"] = sorted({patient.group for patient in dataset.patients})
    definition = {"key": key, "arms": dataset.arms, "reward": {"goal": "minimize"}, "trial": trial}
    path = directory / f"{key}.json"
    path.write_text(json.dumps(definition))
    means = ",".join(f"{mean(_list_outcomes(dataset, arm)):.4f}" for arm in dataset.arms)
    outputs = ("--calibrate", path, "--report", path.with_suffix(".html"))
    _run_cli("simulate", path, "--means", means, "--lag", dataset.lag, *outputs)
    return json.loads(path.read_text())


def enrol_patients(
    client: ServiceClient, dispenser: ApiClient, key: str, dataset: Dataset, rng: random.Random
) -> None:
    """Enrol patients and report resampled outcomes until the trial stops or the data ends."""
    outcomes_by_cell, unreported = defaultdict(list), deque[dict[str, Any]]()
    for patient in dataset.patients:
        outcomes_by_cell[patient.group, patient.arm].append(patient.outcome)
    for unit, patient in enumerate(dataset.patients):
        stratum = patient.group if dataset.is_stratified else None
        request = {"experiment": key, "unit": unit, "stratum": stratum}
        choice = client.send_request("POST", "/choose", request)
        kit_path = f"/experiments/{key}/kits/{choice['kit']}?reason=dispensing"
        arm = dispenser.request_json("GET", kit_path)["arm"]
        outcome = rng.choice(outcomes_by_cell[patient.group, arm] or _list_outcomes(dataset, arm))
        unreported.append({"decision_id": choice["decision_id"], "value": outcome})
        if len(unreported) > dataset.lag:
            reply = client.send_request("POST", "/reward", unreported.popleft())
            if reply["status"] == "stopped":
                break
    for reward in unreported:
        client.send_request("POST", "/reward", reward)


def replay_trial(
    client: ServiceClient, dataset: Dataset, directory: Path, rng: random.Random
) -> None:
    """Calibrate, run and verify one trial, and print its final analysis."""
    print(f"## {dataset.name}\n", flush=True)
    key = f"{dataset.name}-{secrets.token_hex(3)}"
    definition = calibrate_definition(dataset, key, directory)

    started_at = time.perf_counter()
    custodian_key = client.send_request("POST", "/experiments", definition)["custodian_key"]
    custodian = ApiClient(client.base_url, custodian_key)
    key_request = {"name": f"{key} pharmacy", "role": "dispenser"}
    dispenser_key = custodian.request_json("POST", "/keys", key_request)["key"]
    enrol_patients(client, ApiClient(client.base_url, dispenser_key), key, dataset, rng)
    status = custodian.get_status(key)
    print(f"Over HTTP: {time.perf_counter() - started_at:.0f} s. At the final analysis:")
    for arm in status["trial"]["final"]["arms"]:
        print(f"  {arm['name']}: {arm['mean']:.2%} of {arm['outcomes']:,}", flush=True)

    bundle_path = directory / f"{key}.jsonl"
    bundle_path.write_bytes(custodian.get(f"/experiments/{key}/bundle").raise_for_status().content)
    _run_cli("verify", bundle_path)


def _read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _list_outcomes(dataset: Dataset, arm: str) -> list[int]:
    return [patient.outcome for patient in dataset.patients if patient.arm == arm]


def _run_cli(command: str, *arguments: object) -> None:
    started_at = time.perf_counter()
    subprocess.run([ARMWISE_EXECUTABLE, command, *map(str, arguments)], check=True)
    print(f"armwise {command}: {time.perf_counter() - started_at:.0f} s\n", flush=True)


def main() -> None:
    """Replay both trials."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indomethacin", type=Path)
    parser.add_argument("stroke", type=Path)
    arguments = parser.parse_args()
    client, rng = ServiceClient(load_settings()), random.Random(1)
    output_directory = Path(tempfile.mkdtemp())
    replay_trial(client, load_indomethacin_trial(arguments.indomethacin), output_directory, rng)
    replay_trial(client, load_stroke_trial(arguments.stroke), output_directory, rng)
    print(f"Designs, reports and bundles are in {output_directory}")


if __name__ == "__main__":
    main()
