"""Users' histories, item neighbours and placements. The stored log becomes history."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

ITEM_IN_SLOT = {
    "sqlite": "json_extract(rounds.item_ids, '$[' || rewards.slot || ']')",
    "postgresql": "CAST(rounds.item_ids AS json) ->> rewards.slot",
}
IS_IMPLICIT = {
    "sqlite": """CAST(rounds.record AS TEXT) LIKE '%"implicit"_true}'""",
    "postgresql": """rounds.record LIKE CAST('%"implicit"_true}' AS bytea)""",
}
# A live reward of 0 is a mere showing, unless the bandit's range goes lower.
LOG_AS_HISTORY = """
INSERT INTO events (bandit_id, user_id, time, serial, stored_at, item_id, reward, implicit, import_key)
SELECT rounds.bandit_id, COALESCE(rounds.user_id, ''), rewards.created_at, ROW_NUMBER() OVER (),
    CASE WHEN rounds.variant = 'imported' THEN rounds.logged_at ELSE rewards.created_at END,
    {item}, rewards.reward, rounds.variant = 'imported' AND {is_implicit},
    CASE WHEN rounds.variant = 'imported' AND rewards.event = '' THEN SUBSTR(rounds.id, 8) END
FROM rewards JOIN rounds ON rounds.id = rewards.round_id AND rounds.bandit_id = rewards.bandit_id
WHERE rounds.variant = 'imported'
    OR (rounds.user_id IS NOT NULL AND rewards.reward <> COALESCE(rounds.default_reward, {lowest}))
"""
COUNT_IMPORTED = """
UPDATE training SET events = (
    SELECT COUNT(*) FROM events WHERE events.bandit_id = training.bandit_id AND user_id > '' AND import_key IS NOT NULL
)
"""


def upgrade() -> None:
    for name in ("events", "revisions"):
        op.add_column("training", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("training", sa.Column("last_build", sa.LargeBinary()))
    op.add_column("training", sa.Column("neighbours_version", sa.BigInteger()))
    op.add_column("models", sa.Column("neighbours_version", sa.BigInteger()))
    op.add_column("rounds", sa.Column("evidence", sa.LargeBinary()))
    op.create_table(
        "neighbours",
        *keys(version=sa.BigInteger(), part=sa.Integer()),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "events",
        *keys(user_id=KEY, time=sa.Double(), serial=sa.BigInteger()),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text()),
        sa.Column("reward", sa.Double()),
        sa.Column("implicit", sa.Boolean(), nullable=False),
        sa.Column("event_id", KEY),
        sa.Column("import_key", KEY),
        sa.Column("basket_id", sa.Text()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "past_rounds",
        *keys(user_id=KEY, time=sa.Double(), serial=sa.BigInteger()),
        sa.Column("item_ids", sa.Text(), nullable=False),
        sa.Column("seen", sa.LargeBinary()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "merges",
        *keys(source=KEY, digest=KEY),
        sa.Column("target", KEY, nullable=False),
        sa.Column("merged_at", sa.Double(), nullable=False),
    )
    op.add_column("bandits", sa.Column("placements_version", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_table("placements", *keys(name=KEY), sa.Column("body", sa.LargeBinary(), nullable=False))
    op.create_table("erasures", *keys(digest=KEY), sa.Column("erased_at", sa.Double(), nullable=False))
    op.create_table(
        "cache_epoch",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
    )
    op.execute("INSERT INTO cache_epoch (id, epoch) VALUES (0, 0)")

    op.create_table(
        "new_summaries",
        *keys(placement=KEY, seconds=sa.Integer(), start=sa.BigInteger()),
        sa.Column("sums", sa.LargeBinary(), nullable=False),
    )
    op.execute("INSERT INTO new_summaries SELECT bandit_id, '', seconds, start, sums FROM summaries")
    op.drop_table("summaries")
    op.rename_table("new_summaries", "summaries")

    dialect = op.get_bind().dialect.name
    bandits = op.get_bind().exec_driver_sql("SELECT id, settings FROM bandits").all()
    signed = [str(number) for number, settings in bandits if json.loads(settings)["reward_range"][0] < 0]
    lowest = f"CASE WHEN rounds.bandit_id IN ({', '.join(signed)}) THEN -1e300 ELSE 0 END" if signed else "0"
    op.execute(LOG_AS_HISTORY.format(item=ITEM_IN_SLOT[dialect], is_implicit=IS_IMPLICIT[dialect], lowest=lowest))
    op.execute(COUNT_IMPORTED)

    for name, column in (("events_by_id", "event_id"), ("events_by_import_key", "import_key")):
        present = sa.text(f"{column} IS NOT NULL")
        op.create_index(
            name, "events", ["bandit_id", column], unique=True, sqlite_where=present, postgresql_where=present
        )
    for name, table, column in (
        ("events_by_age", "events", "stored_at"),
        ("past_rounds_by_age", "past_rounds", "time"),
        ("merges_by_target", "merges", "target"),
        ("merges_by_age", "merges", "merged_at"),
    ):
        op.create_index(name, table, ["bandit_id", column], postgresql_where=sa.text(f"{column} IS NOT NULL"))


def keys(**kinds: Any) -> list[sa.Column[Any]]:
    """A primary key that starts with the bandit."""
    kinds = {"bandit_id": sa.BigInteger(), **kinds}
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name, kind in kinds.items()]
