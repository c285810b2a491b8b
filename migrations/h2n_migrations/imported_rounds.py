"""Part of migration 0005. Release 0.1.0 stored an imported row as a round, and those become rows of `imports`.

It holds its own copy of the stored forms, so that later changes to the service cannot change what it writes.
"""

import hashlib
import json
import struct
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

Row = sa.Row[*tuple[Any, ...]]

TICK = 1e-6
PAGE = 5000
OLD_ENTRIES = "events.bandit_id = :id AND import_key IS NOT NULL AND key_hash IS NULL"
OLD_ROUNDS = "rounds.bandit_id = :id AND rounds.logged_at >= 0 AND rounds.variant = 'imported'"
OF_ROUND = "{0}.round_id = rounds.id AND {0}.bandit_id = rounds.bandit_id"
# A round may have outlasted its entry. The new one has expired as well, and so is in no history.
ADD_MISSING_ENTRIES = f"""
INSERT INTO events (bandit_id, user_id, time, serial, stored_at, item_id, reward, implicit, import_key)
SELECT rounds.bandit_id, COALESCE(rounds.user_id, ''), rounds.created_at, 4611686018427387904 + ROW_NUMBER() OVER (),
    rounds.logged_at, '', rewards.reward, false, SUBSTR(rounds.id, 8)
FROM rounds JOIN rewards ON {OF_ROUND.format("rewards")} AND rewards.event = ''
WHERE {OLD_ROUNDS} AND NOT EXISTS (SELECT 1 FROM events WHERE {OLD_ENTRIES} AND import_key = SUBSTR(rounds.id, 8))
"""
NEXT_ROWS = f"""
SELECT page.*, rounds.item_ids, rounds.record, labels.position FROM (
    SELECT * FROM events WHERE {OLD_ENTRIES} AND stored_at >= :since ORDER BY stored_at LIMIT {PAGE}
) page
LEFT JOIN rounds ON rounds.id = 'import:' || page.import_key AND rounds.bandit_id = :id AND rounds.variant = 'imported'
LEFT JOIN labels ON {OF_ROUND.format("labels")}
ORDER BY page.stored_at, labels.position
"""
CONVERT_ENTRY = """
UPDATE events
SET serial = :new_serial, stored_at = :stored_at, key_hash = :key_hash, item_id = :item, implicit = :implicit
WHERE bandit_id = :id AND user_id = :user AND time = :time AND serial = :serial
"""


def convert_imported_rounds(connection: sa.Connection, bandit_id: int) -> None:
    def run(statement: str, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
        return connection.execute(sa.text(statement), {"id": bandit_id, **values})

    run(ADD_MISSING_ENTRIES)
    waiting = run("SELECT id, size, entries FROM tasks WHERE bandit_id = :id AND kind = 'imported'").all()
    old_tasks = [task for task in waiting if len(json.loads(task.entries)[0]) > 1]
    for task in old_tasks:
        run("DELETE FROM tasks WHERE id = :task", task=task.id)
    # Later imports count from 1, and numbers rise with time.
    number, since, free_at = 1 - run(f"SELECT COUNT(*) FROM events WHERE {OLD_ENTRIES}").scalar_one(), 0.0, 0.0
    unlisted = sum(task.size for task in old_tasks)
    while page := run(NEXT_ROWS, since=since).all():
        for rows in _calls(page):
            stored_at = max(rows[0].stored_at, free_at)
            _store(connection, bandit_id, rows, number, stored_at)
            number, free_at = number + len(rows), stored_at + len(rows) * TICK
            unlisted -= len(rows) if rows[0].record and rows[0].position is None else 0
        since = page[-1].stored_at
    # Rows that were erased while they waited stay in the lifetime count.
    run("UPDATE training SET imported = imported + :rows WHERE bandit_id = :id", rows=max(0, unlisted))
    run(f"DELETE FROM rounds WHERE {OLD_ROUNDS}")


def _calls(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Runs of rows that were logged together, and are alike in being in the log and in being learned."""
    run = [rows[0]]
    for row in rows[1:]:
        last = run[-1]
        is_next = row.position == (last.position and last.position + 1) and bool(row.record) == bool(last.record)
        if not is_next or row.stored_at > last.stored_at + 100 * TICK:
            yield run
            run = []
        run.append(row)
    yield run


def _store(connection: sa.Connection, bandit_id: int, rows: Sequence[Row], first: int, stored_at: float) -> None:
    def insert(table: str, values: Sequence[dict[str, Any]], suffix: str = "") -> None:
        if values:
            names, marks = ", ".join(values[0]), ", ".join(f":{name}" for name in values[0])
            statement = f"INSERT INTO {table} (bandit_id, {names}) VALUES ({bandit_id}, {marks}) {suffix}"
            connection.execute(sa.text(statement), values)

    entries, details, items, item_numbers, has_contexts = [], [], {}, [], False
    for number, row in enumerate(rows, first):
        record = json.loads(row.record) if row.record else {"context": None, "items": [([], None, None)]}
        item_id, (categories, features, probability, *_) = json.loads(row.item_ids or "[null]")[0], record["items"][0]
        item = _encoded([item_id or row.item_id, categories, features, record.get("vectors", [None])[0]])
        item_numbers.append(-1 - int(hashlib.blake2b(item, digest_size=8).hexdigest()[:15], 16))
        items[item_numbers[-1]], has_contexts = item, has_contexts or bool(record["context"])
        if record["context"] is not None or probability:
            details.append({"number": number, "body": _encoded([record["context"], probability])})
        entry = {"id": bandit_id, "user": row.user_id, "time": row.time, "serial": row.serial, "new_serial": -number}
        entry |= {
            "stored_at": stored_at,
            "key_hash": _hash_key(bandit_id, row.import_key),
            "item": item_id or row.item_id,
        }
        entries.append(entry | {"implicit": bool(row.implicit) or "implicit" in record})
    connection.execute(sa.text(CONVERT_ENTRY), entries)
    insert("import_details", details)
    kept = [{"number": number, "used_at": time.time(), "body": body} for number, body in items.items()]
    insert("imported_items", kept, "ON CONFLICT DO NOTHING")

    size, is_in_log = len(rows), bool(rows[0].record)
    columns = [*(entry["key_hash"] for entry in entries), *item_numbers, *(row.reward for row in rows)]
    listing = {
        "stored_at": stored_at,
        "first": first,
        "size": size,
        "logged_at": stored_at if is_in_log else None,
        "position": rows[-1].position,
        "latest": max(row.time for row in rows),
        "bare": all(row.user_id for row in rows) and not has_contexts,
        "implicit": all(entry["implicit"] for entry in entries),
        "directory": zlib.compress(struct.pack(f"<{2 * size}q{size}d", *columns)),
    }
    insert("imports", [listing])
    if is_in_log and listing["position"] is None:
        insert("tasks", [{"due_at": stored_at, "kind": "imported", "size": size, "entries": _encoded([[stored_at]])}])


def _hash_key(bandit_id: int, key: str) -> int:
    seed, data = zlib.crc32(b"%d" % bandit_id), key.encode()
    return (zlib.crc32(data[:6], seed) >> 17) << 32 | zlib.crc32(data, seed)


def _encoded(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
