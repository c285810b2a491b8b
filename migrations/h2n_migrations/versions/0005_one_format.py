"""Columns for safe defaults. What earlier releases stored in forms of their own takes today's."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from h2n_migrations.imported_rounds import convert_imported_rounds

revision = "0005"
down_revision = "0004"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
RETIRED_KNOBS = "embedding_decay", "grouping", "weight_average"
# Release 0.1.0 had this one policy, and did not keep its fraction.
FIRST_STAGE = "popular:"
IDENTITY = {
    "sqlite": "h2n_identity(user_id, item_id, type)",
    "postgresql": "CAST(CAST('x' || left(md5(concat_ws(chr(31), user_id, item_id, type)), 15) AS bit(60)) AS bigint)",
}
HAS_UNNAMED_STAGE = {
    "sqlite": """CAST(record AS TEXT) LIKE '%"split"_true%'""",
    "postgresql": """record LIKE CAST('%"split"_true%' AS bytea)""",
}
OF_EVENTS = "(bandit_id, write_id) IN (SELECT bandit_id, id FROM staged_writes WHERE kind = 'events')"
PAGE = 2000


def upgrade() -> None:
    op.add_column(
        "bandits", sa.Column("item_length_is_tentative", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("training", sa.Column("feedback", sa.LargeBinary()))
    op.add_column("training", sa.Column("pruned_at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("training", sa.Column("forgotten", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("tasks", sa.Column("added_at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("events", sa.Column("identity", sa.BigInteger()))
    for table in ("rounds", "events", "past_rounds"):
        op.add_column(table, sa.Column("origin", KEY))
    run("UPDATE training SET pruned_at = :now", now=time.time())
    run("UPDATE tasks SET added_at = due_at WHERE kind <> 'closing'")

    give_events_identities()
    for bandit_id, stored, created_at, item_length in run(
        "SELECT id, settings, created_at, item_length FROM bandits"
    ).all():
        settings = convert_settings(bandit_id, json.loads(stored))
        convert_imported_rounds(op.get_bind(), bandit_id)
        note_feedback(bandit_id, settings)
        if created_at < time.time() - 86_400 * settings["retention_days"]:
            count_forgotten(bandit_id)
        if item_length and not any(map(has_vector, item_bodies(bandit_id))):
            run("UPDATE bandits SET item_length_is_tentative = true WHERE id = :id", id=bandit_id)
    op.drop_index("events_by_import_key")

    rewrite("staged_pieces", ["bandit_id", "write_id", "place"], "body", with_identities, OF_EVENTS)
    rewrite("placements", ["bandit_id", "name"], "body", with_text_ids)
    rewrite("summaries", ["bandit_id", "placement", "seconds", "start"], "sums", with_named_sums)
    rewrite("rounds", ["id", "bandit_id"], "record", with_named_stage, HAS_UNNAMED_STAGE[op.get_bind().dialect.name])


def give_events_identities() -> None:
    dialect = op.get_bind().dialect.name
    if dialect == "sqlite":
        driver: Any = op.get_bind().connection.driver_connection
        driver.create_function("h2n_identity", 3, identity)
    op.drop_index("events_by_id")
    run(f"UPDATE events SET identity = {IDENTITY[dialect]} WHERE event_id IS NOT NULL")
    named = sa.text("event_id IS NOT NULL")
    columns = ["bandit_id", "event_id", "identity"]
    op.create_index("events_by_id", "events", columns, unique=True, sqlite_where=named, postgresql_where=named)


def identity(*parts: str) -> int:
    return int(hashlib.md5("\x1f".join(parts).encode(), usedforsecurity=False).hexdigest()[:15], 16)


def with_identities(piece: list[list[Any]]) -> list[list[Any]]:
    """Of a staged write of events, by column. Their rewards stay last."""
    *fields, rewards = piece
    return [*fields, list(map(identity, fields[1], fields[5], fields[6])), rewards]


def convert_settings(bandit_id: int, settings: dict[str, Any]) -> dict[str, Any]:
    settings.setdefault("history_days", settings["retention_days"])  # so nothing is kept for longer than was asked
    settings["advanced"] = {name: value for name, value in settings["advanced"].items() if name not in RETIRED_KNOBS}
    run("UPDATE bandits SET settings = :settings WHERE id = :id", settings=encoded(settings), id=bandit_id)
    return settings


def note_feedback(bandit_id: int, settings: dict[str, Any]) -> None:
    """From the latest rounds, so that a bandit does not have to find out again whether it hears of misses."""
    latest = "SELECT id, bandit_id, item_ids FROM rounds WHERE bandit_id = :id AND logged_at >= 0"
    latest += " ORDER BY logged_at DESC LIMIT 10000"
    joined = "JOIN rewards ON rewards.round_id = latest.id AND rewards.bandit_id = latest.bandit_id"
    rewards = (
        run(f"SELECT reward FROM ({latest}) latest {joined} ORDER BY created_at DESC", id=bandit_id).scalars().all()
    )
    shown = sum(len(json.loads(row.item_ids)) for row in run(latest, id=bandit_id))
    values = Counter(each for each in rewards[:1000] if each not in settings.get("event_rewards", {}).values())
    feedback = encoded([values.most_common(8), values.total(), max(0, shown - len(rewards))])
    run("UPDATE training SET feedback = :feedback WHERE bandit_id = :id", feedback=feedback, id=bandit_id)


def count_forgotten(bandit_id: int) -> None:
    live = "SELECT COUNT(*) FROM labels WHERE bandit_id = :id AND position > 0"
    imported = "SELECT COALESCE(SUM(size), 0) FROM imports WHERE bandit_id = :id AND position > 0"
    run(f"UPDATE training SET forgotten = learned - ({live}) - ({imported}) WHERE bandit_id = :id", id=bandit_id)


def item_bodies(bandit_id: int) -> Iterator[bytes]:
    query, after = f"SELECT id, body FROM items WHERE bandit_id = :id AND id > :after ORDER BY id LIMIT {PAGE}", ""
    while page := run(query, id=bandit_id, after=after).all():
        yield from (body for _, body in page if body)
        after = page[-1].id


def has_vector(body: bytes) -> bool:
    _, features, _, _, *rarer = json.loads(body)
    return isinstance(features, list) or any("vector" in each for each in rarer)


def with_text_ids(placement: dict[str, Any]) -> dict[str, Any]:
    ids = {name: list(map(str, placement[name])) for name in ("only", "exclude") if name in placement}
    pins = [pin | {"id": str(pin["id"])} for pin in placement.get("pinned_items", ())]
    return placement | ids | ({"pinned_items": pins} if pins else {})


def with_named_sums(sums: dict[str, float]) -> dict[str, float]:
    parts = ((*name.partition(" "), value) for name, value in sums.items())
    return {
        f"{arm}@{FIRST_STAGE} {rest}" if arm in ("holdout", "treated") else arm + space + rest: value
        for arm, space, rest, value in parts
    }


def with_named_stage(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"split": FIRST_STAGE} if record.get("split") is True else record


def rewrite(table: str, key: list[str], column: str, convert: Callable[[Any], Any], condition: str = "true") -> None:
    """Passes a column of JSON through `convert`, a page at a time."""
    names, marks = ", ".join(key), ", ".join(f":{name}" for name in key)
    query = f"SELECT {names}, {column} FROM {table} WHERE {condition} AND {{}} ORDER BY {names} LIMIT {PAGE}"
    page = run(query.format("true")).all()
    while page:
        for *place, stored in page:
            row = dict(zip(key, place, strict=True))
            if (converted := convert(old := json.loads(stored))) != old:
                run(f"UPDATE {table} SET {column} = :new WHERE ({names}) = ({marks})", new=encoded(converted), **row)
        page = run(query.format(f"({names}) > ({marks})"), **row).all()


def encoded(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def run(statement: str, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(statement), values)
