"""One transaction's reads and writes of layers."""

from typing import NamedTuple

from sqlalchemy import Connection

from service.domain.rollout.layer import Layer
from service.store import layers


class LayerEnrolments(NamedTuple):
    """The `names` that a layer's members have enrolled, and whether it `is_locked` since."""

    names: set[str]
    is_locked: bool


class LayerSession:
    """Loads each layer once on `connection`, and writes nothing before `save_layers`."""

    def __init__(self, connection: Connection) -> None:
        self.takes_locks = True
        """False in a transaction that is never saved."""
        self.enrolments_by_id: dict[int, LayerEnrolments] = {}
        """For the units that were requested from each experiment; see `admission`."""
        self._connection = connection
        self._layers: dict[str, Layer] = {}

    def lock_layer(self, name: str) -> Layer:
        """Return the layer `name`, which no other replica can change until the commit."""
        if name not in self._layers:
            if self.takes_locks:
                layers.lock_members(self._connection)
            self._layers[name] = layers.load_layer(self._connection, name)
        return self._layers[name]

    def save_layers(self) -> None:
        """Write the changes to the locked layers."""
        for layer in self._layers.values():
            layers.save_layer(self._connection, layer)
