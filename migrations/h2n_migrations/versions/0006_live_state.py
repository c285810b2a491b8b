"""The feed that replicas follow, models stored as changes, and trainers that share the bandits."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

DESCRIBED = "bandit_id", "version", "created_at", "learned", "trained_until", "rebuilt", "bytes", "neighbours_version"


def upgrade() -> None:
    is_postgres = op.get_bind().dialect.name == "postgresql"
    op.create_table(
        "feed",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("bandit_id", sa.BigInteger(), nullable=False),
        sa.Column("added_at", sa.Double(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("written_by", sa.BigInteger(), server_default=sa.text("txid_current()" if is_postgres else "0")),
        sqlite_autoincrement=True,
    )
    op.create_index("feed_by_transaction", "feed", ["written_by"], sqlite_where=sa.text("written_by > 0"))
    op.create_table(
        "trainers",
        sa.Column("owner", sa.Text(), primary_key=True),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("alive_until", sa.Double(), nullable=False),
    )
    op.create_table(
        "event_senders",
        sa.Column("bandit_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("version", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.add_column("models", sa.Column("base_version", sa.BigInteger()))
    op.drop_index("models_described")
    op.create_index("models_described", "models", [*DESCRIBED, "base_version"])
    op.add_column("bandits", sa.Column("pinned_at", sa.Double()))
    op.add_column("bandits", sa.Column("erased", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE bandits SET pinned_at = (SELECT created_at FROM models"
        " WHERE bandit_id = bandits.id AND version = bandits.pinned_version)"
    )
