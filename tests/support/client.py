"""An HTTP client with one method per common API call, and assertions on its responses."""

import json
import re
import ssl
from contextlib import closing

import httpx

from service.engine.repository import load_experiment
from service.queries.verification import find_log_mismatches
from service.store.database import Database

ADMIN_KEY = "a-key-for-tests-only"
MAX_BATCH_SIZE = 1_000
TLS_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Tests use no TLS. Without a context, httpx would load every CA certificate for each client."""


class ApiClient(httpx.Client):
    """The added methods, except `post_reward`, assert success. The default experiment is "e"."""

    def __init__(self, address, key=ADMIN_KEY):
        headers = {"Authorization": f"Bearer {key}"}
        super().__init__(
            base_url=address, headers=headers, timeout=30, trust_env=False, verify=TLS_CONTEXT
        )

    def request_json(self, method, path, body=None, **options):
        response = self.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json()

    def create_experiment(self, key="e", arms=("a", "b"), **options):
        body = {"key": key, "arms": list(arms), "seed": 1} | options
        return self.request_json("POST", "/experiments", body)

    def get_status(self, key="e"):
        return self.request_json("GET", f"/experiments/{key}")

    def get_totals(self, key="e"):
        return self.get_status(key)["totals"]

    def get_arm_values(self, field, key="e"):
        """Return the value of `field` for each arm in the status."""
        return [arm[field] for arm in self.get_status(key)["arms"]]

    def get_warnings(self, key="e"):
        """Return each warning's detail, by code."""
        return {warning["code"]: warning["detail"] for warning in self.get_status(key)["warnings"]}

    def get_log_mismatches(self, key="e"):
        return self.request_json("GET", f"/experiments/{key}/verification")["differences"]

    def get_audit_entries(self):
        return self.request_json("GET", "/experiments/e/audit")["entries"]

    def count_audit_entries(self, action):
        return sum(entry["action"] == action for entry in self.get_audit_entries())

    def export_rows(self, key="e"):
        response = self.get(f"/experiments/{key}/export?format=jsonl").raise_for_status()
        return [json.loads(line) for line in response.iter_lines()]

    def post_action(self, action, /, **body):
        return self.request_json("POST", f"/experiments/e/{action}", body or None)

    def set_arm_state(self, name, state):
        return self.request_json("PATCH", "/experiments/e/arms", {"name": name, "state": state})

    def post_batch(self, path, requests):
        """Send `requests` in as many batches as needed, and return one result per request."""
        results = []
        for start in range(0, len(requests), MAX_BATCH_SIZE):
            body = {"requests": requests[start : start + MAX_BATCH_SIZE]}
            results += self.request_json("POST", path, body)["results"]
        assert not [result for result in results if "error" in result]
        return results

    def choose_arm(self, unit=None, key="e", **fields):
        return self.request_json("POST", "/choose", {"experiment": key, "unit": unit} | fields)

    def choose_arms(self, count, key="e", **fields):
        return self.post_batch("/choose/batch", [{"experiment": key} | fields] * count)

    def choose_arms_with_contexts(self, contexts, key="e"):
        requests = [{"experiment": key, "context": context} for context in contexts]
        return self.post_batch("/choose/batch", requests)

    def enrol_units(self, units, key="e"):
        requests = [{"experiment": key, "unit": unit} for unit in units]
        return self.post_batch("/choose/batch", requests)

    def post_reward(self, choice, value, **fields):
        """Return the HTTP response, which may be an error."""
        body = {"decision_id": choice["decision_id"], "value": value} | fields
        return self.post("/reward", json=body)

    def send_reward(self, choice, value, **fields):
        """Return the receipt's `outcome`."""
        response = self.post_reward(choice, value, **fields)
        assert response.is_success, response.text
        return response.json()["outcome"]

    def send_rewards(self, choices, value, **fields):
        """Reward each of `choices` with `value`: a number, or a function of the arm name."""
        values = [value(choice["arm"]) if callable(value) else value for choice in choices]
        return self.send_reward_values(choices, values, **fields)

    def send_reward_values(self, choices, values, **fields):
        """Reward each of `choices` with the corresponding element of `values`."""
        requests = [
            {"decision_id": choice["decision_id"], "value": value} | fields
            for choice, value in zip(choices, values, strict=True)
        ]
        return self.post_batch("/reward/batch", requests)

    def run_until_stopped(self, value, key="e", batch_size=50, max_decisions=40_000):
        """Choose and reward until the stop or `max_decisions`, and return the status."""
        for _ in range(max_decisions // batch_size):
            receipts = self.send_rewards(self.choose_arms(batch_size, key), value)
            if receipts[-1]["status"] == "stopped":
                break
        return self.get_status(key)


def make_bernoulli_sampler(rng, **rates):
    """Return a function that samples 0 or 1 for an arm name, with that arm's rate in `rates`."""
    return lambda arm: int(rng.random() < rates[arm])


def list_routes(api):
    paths = api.request_json("GET", "/openapi.json")["paths"]
    return {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}


def extract_numbers(text):
    """Return the unsigned decimal numbers in `text`, to check a message without its wording."""
    return [float(match) for match in re.findall(r"\b\d+(?:\.\d+)?\b", text)]


def get_blocking_seq(api):
    """Return the sequence number of the decision that the `cursor_held` warning names."""
    return int(re.search(r"[Dd]ecision (\d+)", api.get_warnings()["cursor_held"])[1])


def assert_problem(response, status, code=None):
    """Assert that `response` is a problem document with `status` and `code`; return its detail."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert code in (None, problem["code"])
    return problem["detail"]


def assert_totals(api, **expected_totals):
    totals = api.get_totals()
    assert {name: totals[name] for name in expected_totals} == expected_totals


def assert_state_matches_log(url, key="e"):
    """Assert that the stored state of experiment `key` equals a rebuild from its log."""
    with closing(Database(url)) as database:
        assert_database_matches_log(database, key)


def assert_database_matches_log(database, key):
    """Like `assert_state_matches_log`, for an open `Database`."""
    with database.begin_read() as (connection, _):
        assert find_log_mismatches(load_experiment(connection, key)) == []
