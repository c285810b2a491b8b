"""A table that triggers add to in each of the service's transactions, and that nothing deletes from.

It is replicated with the rest, so the difference between two servers is exactly what one of them never received.
"""

import sqlite3
from collections import Counter
from typing import NamedTuple

# For each table, what names a row. A row for which that is null is left out.
KEYS = {
    "rounds": "NEW.id",
    "rewards": "NEW.round_id || ' ' || NEW.slot",
    "labels": "NEW.round_id || ' ' || NEW.slot",
    "events": "coalesce(NEW.event_id, NEW.import_key)",
    "merges": "NEW.source",
    "erasures": "NEW.digest",
    "items": "NEW.id",
    "staged_writes": "NEW.kind || ' ' || NEW.id",
}


class Sighting(NamedTuple):
    bandit: str
    table: str
    key: str


def install(database):
    database.execute("CREATE TABLE witness (bandit_id bigint, source text, key text)")
    for table, key in KEYS.items():
        note = f"BEGIN INSERT INTO witness VALUES (NEW.bandit_id, '{table}', {key});"
        trigger = f"CREATE TRIGGER witness_{table} AFTER INSERT ON {table} FOR EACH ROW"
        if isinstance(database, sqlite3.Connection):
            database.execute(f"{trigger} {note} END")
        else:
            database.execute(
                f"CREATE FUNCTION witness_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ {note} RETURN NULL; END $$"
            )
            database.execute(f"{trigger} EXECUTE FUNCTION witness_{table}()")


def read(database):
    """How often each row was inserted."""
    query = "SELECT name, source, key FROM witness JOIN bandits ON id = bandit_id WHERE key IS NOT NULL"
    return Counter(map(Sighting._make, database.execute(query).fetchall()))
