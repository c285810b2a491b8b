"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "bandits",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", KEY, nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("deleted_at", sa.Double(), nullable=True),
        sa.Column("settings", sa.LargeBinary(), nullable=False),
        sa.Column("context_length", sa.Integer(), nullable=False),
        sa.Column("item_length", sa.Integer(), nullable=False),
        sa.Column("item_count", sa.BigInteger(), nullable=False),
        sa.Column("catalog_version", sa.BigInteger(), nullable=False),
        sa.Column("catalog_floor", sa.BigInteger(), nullable=False),
        sa.Column("pinned_version", sa.BigInteger(), nullable=True),
        sa.Column("rebuilds_requested", sa.BigInteger(), nullable=False),
        sa.Column("excluded", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("bandits_by_name", "bandits", ["name"], unique=True)
    op.create_table(
        "items",
        sa.Column("bandit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("deleted_at", sa.Double(), nullable=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("bandit_id", "id"),
    )
    op.create_index(
        "items_by_version",
        "items",
        ["bandit_id", "version"],
        unique=False,
        postgresql_where=sa.text("version IS NOT NULL"),
    )
    op.create_index(
        "items_deleted",
        "items",
        ["bandit_id", "deleted_at"],
        unique=False,
        sqlite_where=sa.text("deleted_at IS NOT NULL"),
        postgresql_where=sa.text("deleted_at IS NOT NULL"),
    )
    op.create_table(
        "models",
        sa.Column("bandit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("learned", sa.BigInteger(), nullable=False),
        sa.Column("trained_until", sa.Double(), nullable=True),
        sa.Column("rebuilt", sa.Boolean(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("bandit_id", "version"),
    )
    op.create_table(
        "rounds",
        sa.Column("bandit_id", sa.BigInteger(), nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("logged_at", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("user_id", KEY, nullable=True),
        sa.Column("variant", sa.Text(), nullable=False),
        sa.Column("aggregation", sa.Text(), nullable=False),
        sa.Column("default_reward", sa.Double(), nullable=True),
        sa.Column("window_seconds", sa.Double(), nullable=False),
        sa.Column("closes_at", sa.Double(), nullable=False),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("seen", sa.LargeBinary(), nullable=True),
        sa.Column("item_ids", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.Column("trace", sa.LargeBinary(), nullable=False),
        sa.Column("pool", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", "bandit_id"),
    )
    op.create_index(
        "rounds_by_time",
        "rounds",
        ["bandit_id", "logged_at", "id"],
        unique=False,
        postgresql_where=sa.text("logged_at IS NOT NULL"),
    )
    op.create_index(
        "rounds_by_user",
        "rounds",
        ["bandit_id", "user_id", "closes_at"],
        unique=False,
        sqlite_where=sa.text("user_id IS NOT NULL"),
        postgresql_where=sa.text("user_id IS NOT NULL"),
    )
    op.create_table(
        "summaries",
        sa.Column("bandit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("seconds", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("start", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("sums", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("bandit_id", "seconds", "start"),
    )
    op.create_table(
        "tallies",
        sa.Column("bandit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("kind", KEY, autoincrement=False, nullable=False),
        sa.Column("name", KEY, autoincrement=False, nullable=False),
        sa.Column("shown", sa.BigInteger(), nullable=False),
        sa.Column("explored", sa.BigInteger(), nullable=False),
        sa.Column("labels", sa.BigInteger(), nullable=False),
        sa.Column("reward", sa.Double(), nullable=False),
        sa.Column("touched_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("bandit_id", "kind", "name"),
    )
    op.create_index("tallies_by_reward", "tallies", ["bandit_id", "kind", "reward"], unique=False)
    op.create_table(
        "tasks",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("bandit_id", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("entries", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("tasks_by_time", "tasks", ["bandit_id", "due_at"], unique=False)
    op.create_table(
        "training",
        sa.Column("bandit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("lease_until", sa.Double(), nullable=False),
        sa.Column("model_version", sa.BigInteger(), nullable=False),
        sa.Column("rebuilds_done", sa.BigInteger(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("rounds", sa.BigInteger(), nullable=False),
        sa.Column("rewards", sa.BigInteger(), nullable=False),
        sa.Column("imported", sa.BigInteger(), nullable=False),
        sa.Column("learned", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("bandit_id"),
    )
    op.create_table(
        "labels",
        sa.Column("bandit_id", sa.BigInteger(), nullable=False),
        sa.Column("round_id", KEY, nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("reward", sa.Double(), nullable=False),
        sa.Column("rewarded_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["round_id", "bandit_id"], ["rounds.id", "rounds.bandit_id"], name="labels_round", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("round_id", "bandit_id", "slot"),
    )
    op.create_index(
        "labels_by_position",
        "labels",
        ["bandit_id", "position"],
        unique=False,
        postgresql_where=sa.text("position IS NOT NULL"),
    )
    op.create_table(
        "rewards",
        sa.Column("bandit_id", sa.BigInteger(), nullable=False),
        sa.Column("round_id", KEY, nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("event", KEY, nullable=False),
        sa.Column("reward", sa.Double(), nullable=False),
        sa.Column("late", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("claim", KEY, nullable=True),
        sa.ForeignKeyConstraint(
            ["round_id", "bandit_id"], ["rounds.id", "rounds.bandit_id"], name="rewards_round", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("round_id", "bandit_id", "slot", "event"),
    )
    op.create_index(
        "rewards_by_claim",
        "rewards",
        ["bandit_id", "claim"],
        unique=True,
        sqlite_where=sa.text("claim IS NOT NULL"),
        postgresql_where=sa.text("claim IS NOT NULL"),
    )
