"""Events' values, experiments, and what each user of a trial has earned."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("events", sa.Column("value", sa.Double()))
    op.create_table(
        "experiments",
        sa.Column("bandit_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("name", KEY, primary_key=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    amounts = "joined_at", "spent_before", "reward", "purchases", "revenue"
    op.create_table(
        "participants",
        sa.Column("bandit_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        *(sa.Column(name, KEY, primary_key=True) for name in ("digest", "trial")),
        sa.Column("variant", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in amounts),
        sqlite_with_rowid=False,
    )
    columns = ["bandit_id", "trial", "joined_at"]
    op.create_index("participants_by_trial", "participants", columns, postgresql_where=sa.text("trial IS NOT NULL"))
    op.create_table(
        "trial_cells",
        sa.Column("bandit_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        *(sa.Column(name, KEY, primary_key=True) for name in ("trial", "variant", "measure")),
        *(sa.Column(name, sa.Integer(), primary_key=True, autoincrement=False) for name in ("y_bin", "x_bin")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("n", "y", "x", "yy", "xx", "xy")),
    )
