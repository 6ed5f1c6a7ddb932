"""The Prometheus metrics endpoint."""

from prometheus_client.parser import text_string_to_metric_families

from service.monitoring import series_cache
from tests.support.client import ApiClient
from tests.support.guardrails import run_guardrail_breach
from tests.support.markers import sqlite_only
from tests.support.programs import wait_until
from tests.support.rollout import WINNING_VALUES, run_contradicted_holdback, serve_new_units
from tests.support.trial import TrialDriver

NAMES_NEEDING_ESCAPING = ["a/b", "DOM\\x", "größe", "=1+1", "<b>", '"quoted";-2', "'x"]


def scrape_metrics(api):
    """Return each sample's value, keyed by its name followed by its sorted label values."""
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
    }


def test_arm_names_are_escaped_in_labels(api):
    api.create_experiment(arms=NAMES_NEEDING_ESCAPING)
    for arm in NAMES_NEEDING_ESCAPING:
        api.send_reward(api.choose_arm(eligible=[arm]), 1)
    metrics = scrape_metrics(api)
    for arm in NAMES_NEEDING_ESCAPING:
        assert metrics["armwise_arm_earnings", *sorted(("e", arm))] == 1
    assert metrics["armwise_requests_total", "/choose", "200"] == len(NAMES_NEEDING_ESCAPING)


@sqlite_only
def test_estimates_equal_the_status_and_follow_changes(server):
    api = server.api
    run_guardrail_breach(api)
    TrialDriver(api, "t", arms=("zz-placebo", "zz-drug")).enrol_participants(4)
    server.run_monitor()
    assert "zz-" not in api.get("/metrics").text
    api.send_rewards(api.choose_arms(20), 1)
    api.request_json("POST", "/events", {"unit": "absent", "event": "purchase"})
    samples, arm = scrape_metrics(api), api.get_status()["arms"][1]

    def get_sample(name, *labels):
        return samples.get((f"armwise_{name}", *sorted(("e", *labels))))

    for labels, estimates in (((), arm), (("errors",), arm["metrics"]["errors"])):
        assert get_sample("arm_mean", "b", *labels) == estimates["mean"]
        for field in ("lift", "interim_lift"):
            for bound in ("estimate", "low", "high"):
                lift, relative_lift = estimates[field], estimates[field]["relative"] or {}
                assert get_sample(f"arm_{field}", "b", bound, *labels) == lift[bound]
                relative_sample = get_sample(f"arm_relative_{field}", "b", bound, *labels)
                assert relative_sample == relative_lift.get(bound)
    assert get_sample("guardrail_state", "c", "errors", "breached") == 1
    assert get_sample("warning", "guardrail_breached", "errors") == 1
    assert [get_sample("arm_blocked", name) for name in "abc"] == [None, None, 1]
    assert get_sample("alias_conflicts") == 0
    assert samples["armwise_requests_total", "/events", "200"] == 1
    api.delete("/experiments/e").raise_for_status()
    assert not [key for key in scrape_metrics(api) if "e" in key]


@sqlite_only
def test_scrape_over_budget_has_current_counts_and_renews_oldest_estimates(api, monkeypatch):
    monkeypatch.setattr(series_cache, "ESTIMATE_BUDGET_SECONDS", 0)
    monkeypatch.setattr(series_cache, "TRANSACTION_SECONDS", 0)
    for key in "ef":
        api.create_experiment(key)
    for count in (1, 2):
        for key in "ef":
            api.send_reward(api.choose_arm(key=key, eligible=["a"]), 1)
        samples = scrape_metrics(api)
        assert [samples["armwise_decisions_total", key] for key in "ef"] == [count, count]
        assert sum(("armwise_arm_mean", "a", key) in samples for key in "ef") == count
        assert samples["armwise_stale_estimates",] == 1


def test_metrics_are_summed_across_workers(spawn_server, postgresql_url):
    server = spawn_server(postgresql_url, "--workers", "2").wait_until_ready()
    wait_until(
        lambda: server.log_path.read_text().count("database is ready") == 2, timeout_seconds=60
    )
    server.api.create_experiment()
    # Each new connection may be accepted by either worker.
    for _ in range(40):
        with ApiClient(server.address) as api:
            api.choose_arm()
    for _ in range(5):
        with ApiClient(server.address) as api:
            metrics = scrape_metrics(api)
        assert metrics["armwise_requests_total", "/choose", "200"] == 40
        assert metrics["armwise_decisions_total", "e"] == 40


@sqlite_only
def test_rollout_series_equal_the_status(api):
    run_contradicted_holdback(api)
    api.create_experiment("ramp", traffic=0.25, layer="home")
    api.create_experiment("waiting", policy="uniform", stopping={"action": "notify"})
    serve_new_units(api, 60, WINNING_VALUES, "waiting")
    samples, holdback = scrape_metrics(api), api.get_status()["holdback"]

    assert samples["armwise_traffic_share", "home", "ramp"] == 0.25
    assert ("armwise_traffic_share", "e") not in samples
    assert samples["armwise_awaiting_serve", "waiting"] == 1
    assert samples["armwise_holdback_active", "b", "e"] == 1
    assert samples["armwise_holdback_decisions", "b", "e"] == holdback["decisions"]
    lift = holdback["lift"]
    assert samples["armwise_holdback_lift", "b", "e", "high"] == lift["high"]
    assert samples["armwise_holdback_relative_lift", "b", "e", "low"] == lift["relative"]["low"]
