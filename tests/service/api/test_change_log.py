"""The process log of requests that change data."""

import logging

from tests.support.markers import sqlite_only


@sqlite_only
def test_get_and_head_requests_are_not_logged_as_changes(api, caplog):
    api.create_experiment("e")
    caplog.set_level(logging.INFO, "service")
    caplog.clear()
    for method in ("GET", "HEAD"):
        assert api.request(method, "/experiments/e").status_code == 200
    api.post_action("pause")
    routes = [record.fields["route"] for record in caplog.records if record.msg == "Changed"]
    assert routes == ["POST /experiments/e/pause"]
