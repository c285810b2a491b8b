"""Items' other ids."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "aliases",
        sa.Column("bandit_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("alias", key, primary_key=True),
        sa.Column("item_id", key, nullable=False),
    )
    op.create_index(
        "aliases_by_item", "aliases", ["bandit_id", "item_id"], postgresql_where=sa.text("item_id IS NOT NULL")
    )
