"""What everyone takes, by each listed half-life, and what has just come out."""

from h2n.history.tables import Tables, User
from h2n.retrieval.sources.found import Found, allows
from h2n.runtime.compiled.lanes import compiled
from h2n.runtime.compiled.selection import add

_OF_EACH_LIST, _NEWEST = 30, 20


@compiled
def trending(tables: Tables, user: User, found: Found) -> None:
    for items in tables.activity.lists:
        wanted = _OF_EACH_LIST
        for item in items:
            if wanted and allows(found, found.rows_of_items[item]):
                add(found.rows, found.rows_of_items[item], True)
                wanted -= 1
    wanted = _NEWEST
    for row in tables.catalog.newest:
        if wanted and allows(found, row):
            add(found.rows, row, True)
            wanted -= 1
