"""The results and the query plans of the lookups in the log and in the aliases."""

import json
from contextlib import closing

import pytest

from service.domain.decision import Decision, EventKind
from service.domain.log import EventRow, LogRows
from service.store import aliases, bulk, log, tables
from service.store.database import Database
from service.store.experiments import Stage

UNITS = [f"u{seq}" for seq in range(100)]
UNIT_KEYS = [(1, unit) for unit in UNITS]
SEQ_KEYS = [(1, seq) for seq in range(100)]
EVENT_KEY = ("experiment_id=", "seq=", "metric=")
HOT_QUERIES = {
    "find_by_unit": (
        lambda connection: log.find_decisions(connection, "unit", UNIT_KEYS),
        {
            "sqlite": {"probe": ("unit=", "experiment_id="), "decisions": ("seq=",)},
            "postgresql": {"probe": ("ROW(unit,experiment_id)>=",)},
        },
        {"events": EVENT_KEY},
    ),
    "find_by_seq": (
        lambda connection: log.find_decisions(connection, "seq", SEQ_KEYS),
        {"sqlite": {"decisions": ("seq=",)}, "postgresql": {"probe": ("seq>=",)}},
        {"events": EVENT_KEY},
    ),
    "scan": (
        lambda connection: log.scan_decisions(connection, 1, 500, 100),
        {},
        {"decisions": ("experiment_id=", "seq>", "seq<"), "events": EVENT_KEY},
    ),
    "find_enrolments": (
        lambda connection: log.find_enrolments(connection, UNITS),
        {},
        {"decisions": ("unit=",), "experiments": ("id=",)},
    ),
    "load_names": (
        lambda connection: aliases.load_names(connection, UNITS),
        {},
        {"probe": ("unit=",), "aliases": ("root=",)},
    ),
}
"""For each query: a function that runs it, and the terms that each table's index condition must
contain, first by dialect and then on both databases."""


def insert_experiments(connection, stages_by_id):
    rows = [
        (experiment_id, f"e{experiment_id}", "", "", b"", b"", 0, stage.value)
        for experiment_id, stage in stages_by_id.items()
    ]
    bulk.insert_rows(connection, tables.experiments, rows)


def build_event(experiment_id, seq, metric_index=0, value=1.0):
    key = experiment_id, seq, metric_index, 1
    return EventRow(*key, EventKind.REWARD, value, 0, 0, None, None, None)


def insert_rewarded_decisions(connection, keys):
    """Insert a decision and a reward event for each (experiment ID, seq) pair in `keys`."""
    decisions = [Decision(*key, 0, None, 0, f"u{key[1]}", None) for key in keys]
    events = [build_event(*key) for key in keys]
    log.append_rows(connection, LogRows(decisions=decisions, events=events))


def explain_query(connection, statement, parameters):
    """Return the index condition of each table in the query plan, by table name or alias."""
    if connection.dialect.name == "sqlite":
        rows = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
        words = (row.detail.split() for row in rows)
        return {word[1]: "".join(word).partition("(")[2] for word in words if len(word) > 1}
    result = connection.exec_driver_sql(f"EXPLAIN (FORMAT JSON) {statement}", parameters)
    return dict(iterate_index_conditions(result.scalar_one()[0]["Plan"]))


def iterate_index_conditions(plan_node):
    if "Relation Name" in plan_node:
        condition = plan_node.get("Index Cond", plan_node.get("Recheck Cond"))
        yield plan_node["Alias"], json.dumps(condition).replace(" ", "")
    for child_node in plan_node.get("Plans", []):
        yield from iterate_index_conditions(child_node)


@pytest.mark.parametrize("planner_statistics", ["absent", "empty", "stale", "current"])
def test_hot_queries_use_index_lookups(database, dialect, planner_statistics, monkeypatch):
    """The cost of a choice, a reward or an event must not grow with the size of any table."""
    fetch_calls = []
    monkeypatch.setattr(bulk, "fetch_rows", lambda _, *call: fetch_calls.append(call) or [])
    with database.begin_write() as (connection, _):
        if planner_statistics == "stale":
            insert_experiments(connection, dict.fromkeys(range(2, 1000), Stage.LIVE))
            insert_rewarded_decisions(
                connection, [(experiment_id, 1) for experiment_id in range(2, 1000)]
            )
            aliases.save_names(connection, [f"stale{index}" for index in range(100)])
        if planner_statistics in ("empty", "stale"):
            connection.exec_driver_sql("ANALYZE")
        insert_experiments(connection, {1: Stage.LIVE})
        insert_rewarded_decisions(connection, [(1, seq) for seq in range(1, 3000)])
        alias_rows = [(f"u{index}", f"u{index - index % 2}") for index in range(3000)]
        bulk.insert_rows(connection, tables.aliases, alias_rows)
        if planner_statistics == "current":
            connection.exec_driver_sql("ANALYZE")

        for query_name, (run_query, dialect_terms, common_terms) in HOT_QUERIES.items():
            fetch_calls.clear()
            run_query(connection)
            conditions = explain_query(connection, *fetch_calls[0])
            for table, terms in (dialect_terms.get(dialect, {}) | common_terms).items():
                for term in terms:
                    assert term in conditions[table], f"{query_name}: {conditions}"


def test_lookups_fold_only_the_events_of_their_metric(database):
    with database.begin_write() as (connection, _):
        insert_rewarded_decisions(connection, [(1, 1), (1, 2), (3, 1)])
        log.append_rows(connection, LogRows(events=[build_event(1, 2, 20, value=7.5)]))
        # Experiment 2 has no decisions, so the next entry of the unit index is not a match.
        unit_keys = [(1, "u1"), (1, "u2"), (2, "u1"), (1, "u0")]
        for metric_index, expected_values in {0: [1, 1], 1: [None, None], 20: [None, 7.5]}.items():
            for decisions in (
                log.scan_decisions(connection, 1, 0, 10, metric_index),
                log.find_decisions(connection, "seq", [(1, 1), (1, 2)], metric_index),
                log.find_decisions(connection, "unit", unit_keys, metric_index),
            ):
                assert [decision.value for decision in decisions] == expected_values


def test_enrolments_cover_live_and_archived_experiments(database):
    with database.begin_write() as (connection, _):
        insert_experiments(connection, {1: Stage.LIVE, 2: Stage.ARCHIVED, 3: Stage.DELETED})
        insert_rewarded_decisions(connection, [(2, 1), (1, 1), (1, 2), (1, 3), (3, 1)])
        assert log.find_enrolments(connection, ["u2", "u1", "u1", "unknown"]) == [
            ("u1", 1, 1, Stage.LIVE),
            ("u1", 2, 1, Stage.ARCHIVED),
            ("u2", 1, 2, Stage.LIVE),
        ]


def test_alias_sets_are_saved_merged_and_deleted(database):
    first_set, second_set, third_set = ("1", "größe"), ("01", '"b"'), ("x", "y")
    with database.begin_write() as (connection, _):
        for names in (first_set, second_set, third_set):
            aliases.save_names(connection, names)
        assert aliases.load_names(connection, ["1", "y", "z"]) == {"1": first_set, "y": third_set}

        merged_set = tuple(sorted(first_set + second_set))
        aliases.save_names(connection, merged_set)
        assert aliases.load_names(connection, merged_set) == dict.fromkeys(merged_set, merged_set)

        aliases.delete_names(connection, merged_set)
        assert aliases.load_names(connection, [*merged_set, "x"]) == {"x": third_set}


def test_alias_lock_is_exclusive_until_the_transaction_ends(postgresql_url):
    with (
        closing(Database(postgresql_url)) as first_replica,
        closing(Database(postgresql_url)) as second_replica,
        second_replica.begin_write() as (second_connection, _),
    ):
        with first_replica.begin_write() as (first_connection, _):
            assert aliases.try_lock(first_connection)
            assert aliases.try_lock(first_connection)
            assert not aliases.try_lock(second_connection)
        assert aliases.try_lock(second_connection)
