"""The schema. Times are Unix seconds. JSON is stored as bytes, so both databases keep exactly what was given.

Postgres takes a bandit that is not yet in its statistics to have one row, and will then scan any index that starts
with the bandit. So the log's keys start with the round's id, and each other index is partial on its second column,
which leaves it usable only by queries that constrain that column.
"""

from __future__ import annotations

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    false,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

metadata = MetaData()

# Byte order is fast, and the same on both databases.
Key = Text().with_variant(Text(collation="C"), "postgresql")

SERVER_START = "CAST(extract(epoch FROM pg_postmaster_start_time()) * 1000000 AS bigint)"


class ServerStart(FunctionElement[int]):
    """Tells one run of a Postgres server from any other, which may lack commits that this one has. 0 on SQLite."""

    type = BigInteger()
    inherit_cache = True


@compiles(ServerStart)
def _server_start(_element: ServerStart, compiler: Any, **_options: Any) -> str:
    return SERVER_START if compiler.dialect.name == "postgresql" else "0"


class TransactionId(FunctionElement[int]):
    """0 on SQLite, where one transaction writes at a time."""

    type = BigInteger()
    inherit_cache = True


@compiles(TransactionId)
def _transaction_id(_element: TransactionId, compiler: Any, **_options: Any) -> str:
    return "txid_current()" if compiler.dialect.name == "postgresql" else "0"


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _partial_index(name: str, *columns: str, unique: bool = False, held: str = "") -> Index:
    present = text(held or f"{columns[1]} IS NOT NULL")
    return Index(name, *columns, unique=unique, sqlite_where=present, postgresql_where=present)


def _ordering_index(name: str, *columns: str) -> Index:
    """SQLite needs no such help, and cannot use an index that is partial on a column without nulls."""
    return Index(name, *columns, postgresql_where=text(f"{columns[1]} IS NOT NULL"))


def _of_round(name: str) -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["round_id", "bandit_id"], ["rounds.id", "rounds.bandit_id"], name, ondelete="CASCADE")


# What operators decide. The id is random, so it is never reused, and it survives a move to another database.
bandits = Table(
    "bandits",
    metadata,
    _key("id", BigInteger),
    Column("name", Key),  # null once deleted, until the trainer has swept its rows away
    _required("created_at", Double),
    Column("deleted_at", Double),
    _required("settings", LargeBinary),
    _required("context_length", Integer),  # 0 until the first vector fixes it
    _required("item_length", Integer),
    # Only inline candidates have fixed `item_length`, so the catalogue's first vector may change it.
    Column("item_length_is_tentative", Boolean, nullable=False, server_default=false()),
    _required("item_count", BigInteger),
    _required("catalog_version", BigInteger),
    _required("catalog_floor", BigInteger),  # deletions up to this version are forgotten
    Column("pinned_version", BigInteger),
    _required("rebuilds_requested", BigInteger),
    _required("excluded", LargeBinary),  # time ranges that are not learned
    Column("placements_version", BigInteger, nullable=False, server_default="0"),
    Column("pinned_at", Double),  # a pinned model hears of no event that was stored later
    Column("erased", BigInteger, nullable=False, server_default="0"),  # entries of history, in the bandit's lifetime
    Index("bandits_by_name", "name", unique=True),
)

# What the trainer decides, apart from `bandits` so that a paused trainer blocks nobody else.
training = Table(
    "training",
    metadata,
    _key("bandit_id", BigInteger),
    Column("owner", Text),
    _required("epoch", BigInteger),  # the fencing token: it rises with each change of owner
    _required("lease_until", Double),
    _required("model_version", BigInteger),
    _required("rebuilds_done", BigInteger),
    _required("failures", Integer),
    _required("rounds", BigInteger),  # lifetime counts, less those still in `tasks`
    _required("rewards", BigInteger),
    _required("imported", BigInteger),
    _required("learned", BigInteger),
    Column("events", BigInteger, nullable=False, server_default="0"),  # and imported rows that have a user
    Column("revisions", BigInteger, nullable=False, server_default="0"),  # every other change to a history
    Column("imported_before", BigInteger, nullable=False, server_default="0"),  # when no import last waited
    Column("last_build", LargeBinary),  # of the neighbours
    Column("neighbours_version", BigInteger),  # those of the newest model
    Column("catalog_base", LargeBinary),
    Column("feeds", LargeBinary),  # the rates of rewards and events
    Column("feedback", LargeBinary),  # the values that rewards have lately had
    Column("pruned_at", Double, nullable=False, server_default="0"),  # the time by which retention goes
    # Labels that the newest model has learned, and that retention has since taken from the log.
    Column("forgotten", BigInteger, nullable=False, server_default="0"),
)

# Those that are running, so that each can take its share of the bandits.
trainers = Table(
    "trainers",
    metadata,
    Column("owner", Text, primary_key=True),
    _required("started_at", Double),
    _required("alive_until", Double),
)

items = Table(
    "items",
    metadata,
    _key("bandit_id", BigInteger),
    _key("id", Key),
    _required("version", BigInteger),  # unique in a bandit, and rising in commit order
    Column("deleted_at", Double),
    _required("body", LargeBinary),
    _ordering_index("items_by_version", "bandit_id", "version"),
    _partial_index("items_deleted", "bandit_id", "deleted_at"),
)

# An index of the aliases in the items' bodies.
aliases = Table(
    "aliases",
    metadata,
    _key("bandit_id", BigInteger),
    _key("alias", Key),
    _required("item_id", Key),
    _ordering_index("aliases_by_item", "bandit_id", "item_id"),
)

placements = Table(
    "placements", metadata, _key("bandit_id", BigInteger), _key("name", Key), _required("body", LargeBinary)
)

rounds = Table(
    "rounds",
    metadata,
    _required("bandit_id", BigInteger),
    _required("id", Key),
    _required("logged_at", Double),
    _required("created_at", Double),
    Column("user_id", Key),
    _required("variant", Text),
    # The terms are those of the moment of serving: a later change of settings does not reach back.
    _required("aggregation", Text),
    Column("default_reward", Double),
    _required("window_seconds", Double),
    _required("closes_at", Double),  # far in the future until a deferred round's first impression
    _required("closed", Boolean),  # set by the trainer under the row's lock, before it reads the rewards
    Column("seen", LargeBinary),  # the slots seen; null unless deferred
    _required("item_ids", Text),
    Column("origin", Key),  # the first `user_id`, if a merge has changed it
    Column("fingerprint", Text),  # of the request, when the client named the round
    _required("record", LargeBinary),
    _required("trace", LargeBinary),
    Column("evidence", LargeBinary),
    Column("pool", LargeBinary),  # filters and inline candidates, last because only exports read them
    PrimaryKeyConstraint("id", "bandit_id"),
    _ordering_index("rounds_by_time", "bandit_id", "logged_at", "id"),
    _partial_index("rounds_by_user", "bandit_id", "user_id", "closes_at"),
)

rewards = Table(
    "rewards",
    metadata,
    _required("bandit_id", BigInteger),
    _required("round_id", Key),
    _required("slot", Integer),
    _required("event", Key),  # what makes a second reward a duplicate
    _required("reward", Double),
    _required("late", Boolean),
    _required("created_at", Double),
    Column("claim", Key),  # user, item and event of attributed feedback, whose retry may find a newer round
    PrimaryKeyConstraint("round_id", "bandit_id", "slot", "event"),
    _of_round("rewards_round"),
    _partial_index("rewards_by_claim", "bandit_id", "claim", unique=True),
)

# The trainer's inbox: one row per group commit, deleted by the transaction that publishes what it taught.
# Nothing reads it by a cursor, so a transaction that commits late is never skipped.
tasks = Table(
    "tasks",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("bandit_id", BigInteger),
    _required("due_at", Double),
    _required("kind", Text),
    _required("size", Integer),
    _required("entries", LargeBinary),
    Column("added_at", Double, nullable=False, server_default="0"),
    Index("tasks_by_time", "bandit_id", "due_at"),
    sqlite_autoincrement=True,
)

# What has been learned. The primary key makes learning a slot twice fail the whole publication.
# The label of a provisional round is replaced when a reward comes after it.
labels = Table(
    "labels",
    metadata,
    _required("bandit_id", BigInteger),
    _required("round_id", Key),
    _required("slot", Integer),
    _required("position", BigInteger),  # the lifetime count of labels, this one included
    _required("reward", Double),
    _required("rewarded_at", Double),
    PrimaryKeyConstraint("round_id", "bandit_id", "slot"),
    _of_round("labels_round"),
    _ordering_index("labels_by_position", "bandit_id", "position"),
)

models = Table(
    "models",
    metadata,
    _key("bandit_id", BigInteger),
    _key("version", BigInteger),
    _required("created_at", Double),
    _required("learned", BigInteger),
    Column("trained_until", Double),
    _required("rebuilt", Boolean),
    _required("bytes", BigInteger),  # of the whole model
    Column("neighbours_version", BigInteger),
    # If set, `data` holds only the changes since the version before, and so on back to this one, which is whole.
    Column("base_version", BigInteger),
    _required("data", LargeBinary),
    # Columns that were added later are stored behind `data`, all of which SQLite would read to reach them.
    Index(
        "models_described",
        *("bandit_id", "version", "created_at", "learned", "trained_until", "rebuilt", "bytes", "neighbours_version"),
        "base_version",
    ),
)

# In parts, since neither database takes a value of over a gigabyte.
neighbours = Table(
    "neighbours",
    metadata,
    _key("bandit_id", BigInteger),
    _key("version", BigInteger),
    _key("part", Integer),
    _required("data", LargeBinary),
)

# A large catalogue as one file, in parts like the neighbours. It can be built again from the items.
catalog_bases = neighbours.to_metadata(metadata, name="catalog_bases")

# Whose the events of those neighbours are. Earlier neighbours outlive an erasure, so only the newest have this.
event_senders = Table(
    "event_senders",
    metadata,
    _key("bandit_id", BigInteger),
    _key("version", BigInteger),
    _required("data", LargeBinary),
)

# New entries of history and erasures, for the few minutes in which replicas follow them.
feed = Table(
    "feed",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("bandit_id", BigInteger),
    _required("added_at", Double),
    _required("body", LargeBinary),
    Column("written_by", BigInteger, server_default=TransactionId(), info={"is_automatic": True}),
    Index("feed_by_transaction", "written_by", sqlite_where=text("written_by > 0")),
    sqlite_autoincrement=True,
)

# All that users did: events (with a type), imported rows (with a key) and rewards (with neither).
# A user's history is the end of their stretch of the primary key, so a write never has to read.
events = Table(
    "events",
    metadata,
    _key("bandit_id", BigInteger),
    _key("user_id", Key),  # empty for an imported row without a user, which is kept to be recognised
    _key("time", Double),
    _key("serial", BigInteger),  # a hash, or minus the number that `imports` gives the row
    _required("stored_at", Double),
    _required("item_id", Text),
    Column("type", Text),
    Column("reward", Double),  # for an event, what it was credited
    _required("implicit", Boolean),
    Column("event_id", Key),
    Column("import_key", Key),
    Column("basket_id", Text),
    Column("key_hash", BigInteger),  # of a row that `imports` lists, which needs no other index
    Column("identity", BigInteger),  # a hash of an event's first user, its item and its type
    Column("origin", Key),  # the first `user_id`, if a merge has changed it
    Column("value", Double),  # never negative
    Column("muted", Boolean),  # true if it counts for its own user alone
    _partial_index("events_by_id", "bandit_id", "event_id", "identity", unique=True),
    _partial_index("events_by_key_hash", "key_hash", held="key_hash IS NOT NULL"),
    Index(
        "events_by_age",
        "bandit_id",
        "stored_at",
        sqlite_where=text("key_hash IS NULL"),
        postgresql_where=text("key_hash IS NULL AND stored_at IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

# One row for each call that imported rows. It is to them what `rounds` and `labels` are to what was served.
imports = Table(
    "imports",
    metadata,
    _key("bandit_id", BigInteger),
    _key("stored_at", Double),
    _required("first", BigInteger),  # its rows are numbered from here
    _required("size", Integer),
    Column("logged_at", Double),  # `stored_at`, until it has left the log
    Column("position", BigInteger),  # once learned, the lifetime count of labels, its own included
    # With these, rows that teach only through the neighbours are learned without being read.
    _required("latest", Double),  # of their times
    _required("bare", Boolean),  # all have a user, and none a context
    _required("implicit", Boolean),  # all are
    _required("directory", LargeBinary),  # each row's `key_hash`, item number and reward
    _partial_index("imports_in_log", "bandit_id", "logged_at"),
    _partial_index("imports_by_position", "bandit_id", "position"),
)

# The context and probability of an imported row that has either. A history needs neither, and outlasts them.
import_details = Table(
    "import_details",
    metadata,
    _key("bandit_id", BigInteger),
    _key("number", BigInteger),
    _required("body", LargeBinary),
)

imported_items = Table(
    "imported_items",
    metadata,
    _key("bandit_id", BigInteger),
    _key("number", BigInteger),
    _required("used_at", Double),
    _required("body", LargeBinary),
)

# A large write, and those of its pieces that are `left` to be applied.
staged_writes = Table(
    "staged_writes",
    metadata,
    _key("bandit_id", BigInteger),
    _key("id", BigInteger),
    _required("kind", Text),
    _required("pieces", Integer),
    _required("left", Integer),
    _required("touched_at", Double),
    _required("results", LargeBinary),
)

staged_pieces = Table(
    "staged_pieces",
    metadata,
    _key("bandit_id", BigInteger),
    _key("write_id", BigInteger),
    _key("place", Integer),
    _required("body", LargeBinary),
)

# What `exclude_history` needs of a round that is past retention.
past_rounds = Table(
    "past_rounds",
    metadata,
    _key("bandit_id", BigInteger),
    _key("user_id", Key),
    _key("time", Double),
    _key("serial", BigInteger),
    _required("item_ids", Text),
    Column("seen", LargeBinary),
    Column("origin", Key),
    _ordering_index("past_rounds_by_age", "bandit_id", "time"),
    sqlite_with_rowid=False,
)

# One row for each merge. Chains of them are followed when they are read.
merges = Table(
    "merges",
    metadata,
    _key("bandit_id", BigInteger),
    _key("source", Key),
    _key("digest", Key),  # of the target: two ids may not fit one index entry
    _required("target", Key),
    _required("merged_at", Double),
    _ordering_index("merges_by_target", "bandit_id", "target"),
    _ordering_index("merges_by_age", "bandit_id", "merged_at"),
)

# Models go on holding what they learned of an erased id, so that id is given another name for them.
erasures = Table(
    "erasures",
    metadata,
    _key("bandit_id", BigInteger),
    _key("digest", Key),
    _required("erased_at", Double),
)

# One row. Cached histories are stamped with its value, so changing it voids them all.
cache_epoch = Table("cache_epoch", metadata, _key("id", Integer), _required("epoch", BigInteger))

# Running sums by period, and by item or category, so that /stats never reads the log.
summaries = Table(
    "summaries",
    metadata,
    _key("bandit_id", BigInteger),
    _key("placement", Key),  # empty for the whole bandit
    _key("seconds", Integer),
    _key("start", BigInteger),
    _required("sums", LargeBinary),
)

tallies = Table(
    "tallies",
    metadata,
    _key("bandit_id", BigInteger),
    _key("kind", Key),
    _key("name", Key),
    _required("shown", BigInteger),
    _required("explored", BigInteger),
    _required("labels", BigInteger),
    _required("reward", Double),
    _required("touched_at", Double),
    Index("tallies_by_reward", "bandit_id", "kind", "reward"),
)

# Each change takes the bandit's next version of the placements.
experiments = Table(
    "experiments", metadata, _key("bandit_id", BigInteger), _key("name", Key), _required("body", LargeBinary)
)

# The users of each trial, which is an experiment or a stage of the holdout, with what each has earned since joining it.
participants = Table(
    "participants",
    metadata,
    _key("bandit_id", BigInteger),
    _key("digest", Key),  # of the user's id, or of the round's for a stranger
    _key("trial", Key),
    _required("variant", Text),
    _required("joined_at", Double),
    _required("spent_before", Double),
    _required("reward", Double),
    _required("purchases", Double),
    _required("revenue", Double),
    _ordering_index("participants_by_trial", "bandit_id", "trial", "joined_at"),
    sqlite_with_rowid=False,
)

# Their sums, as evaluation/per_user.py lays them out, so that a result never reads the participants.
trial_cells = Table(
    "trial_cells",
    metadata,
    _key("bandit_id", BigInteger),
    _key("trial", Key),
    _key("variant", Key),
    _key("measure", Key),
    _key("y_bin", Integer),
    _key("x_bin", Integer),
    *(_required(name, Double) for name in ("n", "y", "x", "yy", "xx", "xy")),
)

api_keys = Table(
    "api_keys",
    metadata,
    _key("id", BigInteger),
    _required("revision", Integer),  # random, so that the sum of all tells whether any has changed
    _required("body", LargeBinary),
)

# Parents before children. Rewards and labels are deleted with their rounds.
OWNED = (
    staged_writes,
    staged_pieces,
    items,
    aliases,
    placements,
    rounds,
    tasks,
    models,
    neighbours,
    catalog_bases,
    event_senders,
    events,
    imports,
    import_details,
    imported_items,
    past_rounds,
    merges,
    erasures,
    summaries,
    tallies,
    experiments,
    participants,
    trial_cells,
)
BANDIT_DATA = (*OWNED, rewards, labels)


def rows_of(table: Table, bandit_id: int) -> ColumnElement[bool]:
    """All of a bandit's rows, in a form that can use the table's index."""
    of_bandit = table.c.bandit_id == bandit_id
    return of_bandit & (rounds.c.logged_at >= 0) if table is rounds else of_bandit
