"""The caller's own slate, as a request that the pipeline can score, so that the model learns from it."""

from dataclasses import replace

from h2n.catalog import CatalogView
from h2n.schema.items import Item
from h2n.schema.pages import PERSONAL
from h2n.schema.records import Request


def baseline_request(stored: CatalogView, request: Request) -> Request:
    """Without filters and rules. If the catalogue cannot serve every id, they all become inline candidates."""
    ids = list(dict.fromkeys(request.baseline or ()))[: request.k]
    rows, candidates = stored.items.rows(ids), None
    if request.candidates is not None or not stored.is_eligible.take(rows).all():
        known = {
            stored.items.ids[row]: replace(stored.items.learned_item(row), attributes=stored.attributes.of(row))
            for row in rows[rows != 0].tolist()
        }
        known |= {item.id: item for item in request.candidates or ()}
        candidates = [replace(known.get(each) or Item(each), active=True, expires_at=None) for each in ids]
    return request._replace(
        candidates=candidates,
        only=None,
        exclude=None,
        earlier=(),
        strategy=PERSONAL,
        categories=None,
        rules=None,
        baseline=ids,
        fixed_order=ids,
    )
