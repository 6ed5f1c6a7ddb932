"""The base classes of everything that is stored in an experiment's state."""

import msgspec


class StoredStruct(msgspec.Struct, forbid_unknown_fields=True):
    """A struct that is stored as a JSON object.

    A new field needs a default, and a renamed one keeps its key with `field(name=...)`. An unknown
    key is an error, so that an older release cannot drop what a newer one stored.
    """


class InlinedStruct(StoredStruct):
    """A part of `ExperimentState` whose fields are stored at the top level of its JSON object."""
