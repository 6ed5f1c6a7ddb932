import asyncio

import pytest
from armwise_client import AsyncClient, Client

from tests.support.client import ADMIN_KEY


class BlockingAdapter:
    """Exposes the coroutine methods of an `AsyncClient` as blocking methods."""

    def __init__(self, async_client):
        self._client = async_client
        self._runner = asyncio.Runner()

    def __getattr__(self, name):
        method = getattr(self._client, name)
        return lambda *arguments, **options: self._runner.run(method(*arguments, **options))

    def close(self):
        self._runner.run(self._client.close())
        self._runner.close()


@pytest.fixture(params=["sync", "async"])
def make_client(request):
    """A factory for each client class. Its clients block, and are closed after the test."""
    clients = []

    def create_client(url, **options):
        if request.param == "sync":
            client = Client(str(url), ADMIN_KEY, **options)
        else:
            client = BlockingAdapter(AsyncClient(str(url), ADMIN_KEY, **options))
        clients.append(client)
        return client

    yield create_client
    for client in clients:
        client.close()
