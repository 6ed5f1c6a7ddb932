"""Creation, storage and revocation of API keys."""

from tests.support.client import ApiClient, assert_problem
from tests.support.programs import wait_until
from tests.support.server import InProcessServer


def test_key_is_returned_once_and_its_name_is_the_audit_actor(sqlite_url, tmp_path):
    server = InProcessServer(sqlite_url)
    api = server.api
    secret = api.request_json("POST", "/keys", {"name": "deploys", "role": "admin"})["key"]
    ApiClient(server.address, secret).create_experiment()
    assert api.get_audit_entries()[0]["actor"] == "deploys"
    assert_problem(api.post("/keys", json={"name": "deploys", "role": "read"}), 409)
    assert secret not in api.get("/keys").text + api.get("/audit").text
    server.stop()
    assert secret.encode() not in (tmp_path / "armwise.db").read_bytes()


def test_key_creation_and_revocation_apply_to_every_replica(postgresql_url):
    local, remote = InProcessServer(postgresql_url), InProcessServer(postgresql_url)
    api_key = local.api.request_json("POST", "/keys", {"name": "n", "role": "read"})
    local_client = ApiClient(local.address, api_key["key"])
    remote_client = ApiClient(remote.address, api_key["key"])
    assert remote_client.get("/experiments").is_success
    assert local_client.get("/experiments").is_success

    assert local.api.delete(f"/keys/{api_key['id']}").status_code == 204
    assert_problem(local_client.get("/experiments"), 401)
    wait_until(lambda: remote_client.get("/experiments").status_code == 401)
    local.stop()
    remote.stop()
