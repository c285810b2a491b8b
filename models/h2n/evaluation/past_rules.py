"""Whether a logged round's rules still mean what they did. The log holds the rules, but not the items' attributes."""

from h2n.catalog import CatalogView
from h2n.evaluation.offpolicy import LoggedRound
from h2n.retrieval.aliases import resolved
from h2n.retrieval.pool import find_pool
from h2n.schema.pages import PERSONAL


def rules_flaw(logged: LoggedRound, catalog: CatalogView) -> str | None:
    """Judged by the request alone: leaving rounds out by what they showed would bias the estimates."""
    request = logged.request
    if request.strategy != PERSONAL:
        return "with a strategy, whose items depend on what had happened by then"
    if request.objective is not None:
        return "with an objective, since the estimates are of reward"
    if request.rules is None or request.candidates is not None:  # candidates are logged with their attributes
        return None
    if not all(map(catalog.has_key, request.rules.keys)):
        return "whose rules use a key that no item has now"
    if request.rules.where is not None and logged.differs_from(_eligible(logged, catalog)):
        return "whose filter now matches another number of items, as attributes or the catalogue have changed"
    return None


def _eligible(logged: LoggedRound, catalog: CatalogView) -> int:
    return find_pool(catalog, resolved(logged.request._replace(time=logged.time), catalog.items)).count
