"""The schema. Timestamps are microseconds since the Unix epoch.

The primary key of every per-experiment table starts with `experiment_id`, and there are no foreign
keys, so the tables can be sharded by experiment.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)

metadata = MetaData()

# Bytewise collation: faster than a locale's, and the same order on both databases.
BytewiseText = Text().with_variant(Text(collation="C"), "postgresql")


def _build_experiment_id_column() -> Column[int]:
    return Column("experiment_id", Integer, primary_key=True, autoincrement=False)


experiments = Table(
    "experiments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", BytewiseText, nullable=False),
    Column("config", Text, nullable=False),  # JSON, with every default resolved
    Column("fingerprints", Text, nullable=False),  # of the creation body and its fields
    Column("draw_secret", LargeBinary, nullable=False),
    Column("token_secret", LargeBinary, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("stage", SmallInteger, nullable=False),  # see experiments.Stage
    Index("experiments_by_key", "key", unique=True),
    Index("experiments_by_stage", "stage", "key"),
    sqlite_autoincrement=True,
)

# One row per experiment, which every write transaction on it locks and rewrites.
states = Table(
    "states",
    metadata,
    _build_experiment_id_column(),
    Column("version", BigInteger, nullable=False),
    Column("due_at", BigInteger),
    Column("watch_at", BigInteger),
    Column("state", Text, nullable=False),  # JSON
    Index("states_by_due_time", "due_at"),
    Index("states_by_watch_time", "watch_at"),
)

evidence = Table(
    "evidence", metadata, _build_experiment_id_column(), Column("sums", LargeBinary, nullable=False)
)

# Additional statistics of an experiment, one row per name.
named_statistics = Table(
    "named_statistics",
    metadata,
    _build_experiment_id_column(),
    Column("name", BytewiseText, primary_key=True),
    Column("sums", LargeBinary, nullable=False),
)

# Experiments whose statistics an earlier release computed. They are rebuilt at the next start.
pending_upgrades = Table("pending_upgrades", metadata, _build_experiment_id_column())

# A plan's ID is the sequence number of the first decision drawn from it.
plans = Table(
    "plans",
    metadata,
    _build_experiment_id_column(),
    Column("id", BigInteger, primary_key=True),
    Column("arms", Integer, nullable=False),
    Column("numbers", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

decisions = Table(
    "decisions",
    metadata,
    _build_experiment_id_column(),
    Column("seq", BigInteger, primary_key=True),
    Column("arm", Integer, nullable=False),
    Column("plan", BigInteger),  # null: the arm had probability 1
    Column("decided_at", BigInteger, nullable=False),
    Column("unit", BytewiseText),
    Column("context", Text),  # JSON; in a trial, the stratum
    Index(
        "decisions_by_unit",
        "unit",
        "experiment_id",
        unique=True,
        sqlite_where=text("unit IS NOT NULL"),
        postgresql_where=text("unit IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

# The rewards and repairs of each decision and metric, in order. Append-only.
events = Table(
    "events",
    metadata,
    _build_experiment_id_column(),
    Column("seq", BigInteger, primary_key=True),
    Column("metric", SmallInteger, primary_key=True),  # 0: the reward; then in configuration order
    Column("position", Integer, primary_key=True),
    Column("kind", SmallInteger, nullable=False),
    Column("value", Double),  # the outcome after this event; if late, the reported value
    Column("occurred_at", BigInteger, nullable=False),
    Column("received_at", BigInteger, nullable=False),
    Column("event_id", Text),  # set if rewards are summed
    Column("amount", Double),  # the reported value, if it was summed or clipped
    Column("audit", Integer),  # the position of a repair's audit entry
    sqlite_with_rowid=False,
)

# The units that have an alias, in all experiments. Those with equal `root` name one person.
aliases = Table(
    "aliases",
    metadata,
    Column("unit", BytewiseText, primary_key=True),
    Column("root", BytewiseText, nullable=False),  # the least name of the set
    Index("aliases_by_root", "root"),
    sqlite_with_rowid=False,
)

# The experiments whose units no other experiment of their layer may enrol.
layer_members = Table(
    "layer_members",
    metadata,
    _build_experiment_id_column(),
    Column("layer", BytewiseText, nullable=False),
    Column("member", Text, nullable=False),  # JSON
    Index("layer_members_by_layer", "layer"),
)

# Changes to an experiment, or with `experiment_id` 0 to the installation. Append-only.
audit = Table(
    "audit",
    metadata,
    _build_experiment_id_column(),
    Column("position", Integer, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("reason", Text),
    Column("detail", Text, nullable=False),  # JSON
)

# A trial's records. Each hash covers the previous hash.
chain = Table(
    "chain",
    metadata,
    _build_experiment_id_column(),
    Column("position", Integer, primary_key=True),
    Column("record", Text, nullable=False),  # JSON
    Column("hash", Text, nullable=False),
)

history = Table(
    "history",
    metadata,
    _build_experiment_id_column(),
    Column("at", BigInteger, primary_key=True),
    Column("progress", BigInteger, nullable=False),
    Column("point", Text, nullable=False),  # JSON
)

keys = Table(
    "keys",
    metadata,
    Column("id", BytewiseText, primary_key=True),
    Column("name", BytewiseText, nullable=False),
    Column("role", Text, nullable=False),
    Column("experiments", Text, nullable=False),  # JSON: experiment keys, or null for all
    Column("digest", LargeBinary, nullable=False),
    Column("created_at", BigInteger, nullable=False),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", BytewiseText, primary_key=True),
    Column("url", Text, nullable=False),
    Column("events", Text, nullable=False),  # JSON
    Column("secret", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
)

# Undelivered webhook messages.
outbox = Table(
    "outbox",
    metadata,
    Column("id", BytewiseText, primary_key=True),
    Column("webhook_id", BytewiseText, nullable=False),
    Column("body", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", BigInteger),  # null: retries are exhausted
    Column("error", Text),
    Index("outbox_by_due_time", "webhook_id", "due_at"),
)

# A single row: the last heartbeat of any replica, and the recent outages.
uptime = Table(
    "uptime",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("seen_at", BigInteger),
    Column("outages", Text, nullable=False),  # JSON
)
