"""How much one decision may be given to read. The model's thread does that reading, while other requests wait."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.checks import Allowance
from h2n_service.config import Config

# As multiples of H2N_MAX_CANDIDATE_VALUES, for what costs less than a raw value.
_NUMBERS, _CHARACTERS = 10, 20
# Of a batch's requests, only so much is checked and decided between two turns of other clients.
_RUN_VALUES = 5000
_COLLECTIONS = frozenset({dict, list, tuple})


def check_numbers(count: int, config: Config) -> None:
    if count > (most := _NUMBERS * config.max_candidate_values):
        raise InvalidInput("candidates", f"have {count:,} numbers in their vectors; the limit is {most:,}")


def check_descriptions(collections: Iterable[Any], config: Config) -> None:
    """The candidates' raw features and attributes together, or their categories."""
    _spend(Allowance(config.max_candidate_values, _CHARACTERS * config.max_candidate_values), collections)


def light_runs(requests: Iterable[Any]) -> Iterator[list[Any]]:
    """In order. A request that is not light ends its run."""
    run, allowance = list[Any](), Allowance(_RUN_VALUES, _CHARACTERS * _RUN_VALUES)
    for request in requests:
        run.append(request)
        try:
            _spend(allowance, [request])
        except InvalidInput:
            yield run
            run, allowance = [], Allowance(_RUN_VALUES, _CHARACTERS * _RUN_VALUES)
    yield run


def _spend(allowance: Allowance, values: Iterable[Any]) -> None:
    """A level at a time, each counted before it is read."""
    while level := [value for value in values if type(value) in _COLLECTIONS]:
        allowance.spend("candidates", sum(map(len, level)), 0)
        values = [member for each in level for member in (each.values() if type(each) is dict else each)]
        allowance.spend("candidates", 0, sum([len(value) for value in values if type(value) is str]))
