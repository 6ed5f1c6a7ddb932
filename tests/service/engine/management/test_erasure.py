"""Erasing a unit's identifier."""


def test_erasure_removes_unit_and_changes_no_count(server, tmp_path):
    api, unit = server.api, "a-private-name"
    api.create_experiment()
    choice = api.choose_arm(unit)
    api.post_action("corrections", unit=unit, value=1, reason="a test")
    expected_status = api.get_status()
    assert api.post_action("erasures", units=[unit, "unknown"]) == {"erased": 1}
    assert api.get_status() == expected_status
    assert "private" not in api.get("/experiments/e/export").text + str(api.get_audit_entries())
    assert api.send_reward(choice, 1) == "duplicate"
    server.restart()
    assert not any(b"private" in path.read_bytes() for path in tmp_path.glob("armwise.db*"))
    assert server.api.choose_arm(unit)["reason"] == "assigned"
