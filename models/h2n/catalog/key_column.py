"""One key's values over all rows, as arrays that a filter scans.

A value is a code and a number. The code says which string it is, or else what kind of value. A time that is written as
text has both: its string's code, and Unix seconds. The members of lists lie in arrays of their own, each beside the row
that owns it.
"""

import hashlib
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Sequence
from copy import copy, deepcopy
from functools import reduce
from itertools import chain
from typing import Any, Self

import numpy as np

from h2n.catalog.bins import Bins
from h2n.catalog.row_set import RowSet
from h2n.runtime.arrays import Array
from h2n.runtime.column import Column
from h2n.schema.rules.times import comparable

_ABSENT, _NUMBER, _FALSE, _TRUE, _NESTED, _FIRST_LISTED = range(6)
_COMPARISONS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}
# From here on two integers may share a float, so these are listed like strings, and their codes tell them apart.
_INEXACT = 2**53
# Up to so many scans for one value each are faster than one look-up for each row.
_FEW_VALUES = 8
_CACHED_BYTES = 2**26
_MOST_CACHED = 1024
_TOLERATED_WASTE = 1024
# The numbers of fewer rows fit the processor's cache.
_FEWEST_BINNED = 50_000


def is_any_of(array: Array, wanted: Sequence[Any] | Array) -> Array:
    if len(wanted) > _FEW_VALUES:
        return np.isin(array, wanted)
    values = np.asarray(wanted).tolist()  # numpy would widen the whole array to compare it with a wider scalar
    mask: Array = array == values[0] if values else np.zeros(len(array), np.bool_)
    for value in values[1:]:
        mask |= array == value
    return mask


def identity(value: Any) -> Hashable:
    """Equal for values that a filter takes as equal: 1 and 1.0 are, and 1 and True are not."""
    return (value,) if type(value) is bool else int(value) if type(value) is float and value.is_integer() else value


def cache_key(*parts: object) -> bytes:
    """Of one size, since a filter may be a megabyte long and a cache keeps a thousand."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


class _Values:
    def __init__(self) -> None:
        self.codes, self.numbers = Column(np.uint8), Column(np.float64)

    def write(self, places: Array, codes: Array, numbers: Array) -> None:
        if len(codes) and codes.max() > np.iinfo(self.codes.host.dtype).max:
            self.codes.host = self.codes.host.astype(np.min_scalar_type(codes.max()))
        self.codes.write(places, codes)
        self.numbers.write(places, numbers)


_Test = Callable[[Array, Array], Array]


class KeyColumn:
    """None stands for an absent value. Every answer is a set with the given room, and may hold row 0."""

    def __init__(self) -> None:
        self._own, self._members = _Values(), _Values()
        self._code_of: dict[str | float, int] = {}
        # A member that was replaced belongs to row 0.
        self._owners, self._member_count, self._replaced_members = Column(np.int32), 0, 0
        # By row: where its members start, how many they are, and a hash of the whole list.
        self._starts, self._lengths, self._digests = Column(np.int64), Column(np.int32), Column(np.int64)
        self._sorted: tuple[list[str], Array] | None = None
        self._answers: dict[tuple[Any, ...], RowSet] = {}
        self._bins: Bins | None = None

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        column = cls()
        column.write(np.arange(len(values)), values)
        return column

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """What is immutable is shared. Answers are left out, since a reader may be adding to them."""
        memo[id(self._code_of)] = self._code_of.copy()
        twin = copy(self)
        vars(twin).update(deepcopy(vars(self) | {"_answers": {}, "_sorted": None}, memo))
        return twin

    def write(self, rows: Array, values: Sequence[Any]) -> None:
        """`rows` are distinct."""
        self._answers, listed_before = {}, len(self._code_of)
        codes, numbers = self._encode(values)
        self._own.write(rows, codes, numbers)
        if self._bins is not None:
            self._bins.write(rows, numbers)
        self._drop_members(rows)
        if places := [place for place, value in enumerate(values) if type(value) is list]:
            self._add_members(rows[places], [values[place] for place in places])
        if len(self._code_of) != listed_before:
            self._sorted = None
        if self._replaced_members > self._member_count // 2 + _TOLERATED_WASTE:
            self._forget_replaced_members()
        if len(self._code_of) > 2 * (len(self._own.codes.host) + self._member_count) + _TOLERATED_WASTE:
            self._forget_unused_strings()

    def numbers(self, count: int) -> Array:
        """Of the first so many rows, and NaN where a value is none."""
        own = self._own
        found = np.where(own.codes.host[:count] == _ABSENT, np.nan, own.numbers.host[:count])
        return np.pad(found, (0, count - len(found)), constant_values=np.nan)

    def present(self, room: int) -> RowSet:
        return self._cached((room,), lambda: RowSet.of_mask(self._own.codes.host[:room] != _ABSENT, room))

    def among(self, values: Sequence[Any], room: int) -> RowSet:
        """The rows whose value, or a member of it, is one of `values`. None of those is None."""
        if 1 < len(values) <= _FEW_VALUES:  # the values repeat far more often than their combinations
            return reduce(operator.or_, (self.among([value], room) for value in values))
        return self._cached((room, cache_key(values)), lambda: self._find_among(values, room))

    def compared(self, comparison: str, bound: Any, room: int) -> RowSet:
        """Only values of the bound's own kind compare with it."""
        key = room, comparison, cache_key(bound) if type(bound) is str else identity(bound)
        if type(bound) not in (bool, str) and room > _FEWEST_BINNED and not self._member_count:
            numbers, compare = self._own.numbers.host, _COMPARISONS[comparison]
            bins = self._bins = self._bins or Bins(np.where(self._own.codes.host == _ABSENT, np.nan, numbers))
            return self._cached(key, lambda: bins.compared(numbers, compare, float(bound), room))
        return self._cached(key, lambda: self._scan(self._comparing(comparison, bound), room))

    def _cached(self, key: tuple[Any, ...], find: Callable[[], RowSet]) -> RowSet:
        if (found := self._answers.get(key)) is None:
            found = find()
            if len(self._answers) >= min(_MOST_CACHED, _CACHED_BYTES // found.words.nbytes):
                self._answers = {}
            self._answers[key] = found
        return found

    def _find_among(self, values: Sequence[Any], room: int) -> RowSet:
        codes, numbers, digests = [], [], []
        for value in values:
            if type(value) is list:
                digests.append(_digest(value))
            elif type(value) is bool:
                codes.append(_FALSE + value)
            elif type(value) is not str and abs(value) < _INEXACT:
                numbers.append(float(value))
            elif value in self._code_of:
                codes.append(self._code_of[value])
        found = self._scan(lambda own, _: is_any_of(own, codes), room) if codes else RowSet.empty(room)
        if numbers:
            found |= self._scan(lambda _, own: is_any_of(own, numbers), room)
        return found | RowSet.of_mask(is_any_of(self._digests.host, digests), room) if digests else found

    def _comparing(self, comparison: str, bound: Any) -> _Test:
        compare = _COMPARISONS[comparison]
        if type(bound) is bool:
            codes: Any = [_FALSE + value for value in (False, True) if compare(value, bound)]
        elif type(bound) is str:
            strings, codes = self._strings_in_order()
            cut = (bisect_left if comparison in ("$lt", "$gte") else bisect_right)(strings, bound)
            codes = codes[:cut] if comparison in ("$lt", "$lte") else codes[cut:]
        else:
            return lambda _, numbers: compare(numbers, float(bound))
        return lambda own, _: is_any_of(own, codes)

    def _scan(self, test: _Test, room: int) -> RowSet:
        own, members, count = self._own, self._members, self._member_count
        codes = own.codes.host[:room]
        # Past the last row that was written, a number is 0 and not NaN.
        mask = test(codes, own.numbers.host[:room])
        mask &= codes != _ABSENT
        found = RowSet.of_mask(mask, room)
        if not count:
            return found
        matches = test(members.codes.host[:count], members.numbers.host[:count]).nonzero()[0]
        return found | RowSet.of_rows(self._owners.host.take(matches), room)

    def _strings_in_order(self) -> tuple[list[str], Array]:
        if self._sorted is None:
            strings = sorted(value for value in self._code_of if isinstance(value, str))
            self._sorted = strings, np.fromiter(map(self._code_of.__getitem__, strings), np.int64)
        return self._sorted

    def _encode(self, values: Sequence[Any]) -> tuple[Array, Array]:
        read = (comparable(value) if type(value) is str else value for value in values)
        numbers = [value if type(value) is float or type(value) is int else np.nan for value in read]
        return np.fromiter(map(self._code, values), np.int64, len(values)), np.array(numbers, np.float64)

    def _code(self, value: Any) -> int:
        kind = type(value)
        if kind is float or kind is int:
            if -_INEXACT < value < _INEXACT:
                return _NUMBER
        elif kind is not str:
            return _ABSENT if value is None else _FALSE + int(value) if kind is bool else _NESTED
        return self._code_of.setdefault(value, _FIRST_LISTED + len(self._code_of))

    def _add_members(self, rows: Array, lists: Sequence[list[Any]]) -> None:
        lengths = np.fromiter(map(len, lists), np.int64)
        self._starts.write(rows, self._member_count + lengths.cumsum() - lengths)
        self._lengths.write(rows, lengths)
        self._digests.write(rows, list(map(_digest, lists)))
        places = self._member_count + np.arange(lengths.sum())
        self._members.write(places, *self._encode(list(chain.from_iterable(lists))))
        self._owners.write(places, rows.repeat(lengths))
        self._member_count += len(places)

    def _drop_members(self, rows: Array) -> None:
        rows = rows[rows < len(self._lengths.host)]
        lengths = self._lengths.host[rows]
        places = (self._starts.host[rows] - lengths.cumsum() + lengths).repeat(lengths) + np.arange(lengths.sum())
        self._owners.host[places] = self._lengths.host[rows] = self._digests.host[rows] = 0
        self._replaced_members += len(places)

    def _forget_replaced_members(self) -> None:
        kept = self._owners.host[: self._member_count].nonzero()[0]
        self._starts.host = kept.searchsorted(self._starts.host)
        for column in (self._owners, self._members.codes, self._members.numbers):
            column.host[: len(kept)] = column.host[kept]
            column.host[len(kept) :] = 0
        self._member_count, self._replaced_members = len(kept), 0

    def _forget_unused_strings(self) -> None:
        columns = self._own.codes, self._members.codes
        used = np.unique(np.concatenate([np.arange(_FIRST_LISTED), *(column.host for column in columns)]))
        listed = list(self._code_of)
        kept = (listed[code - _FIRST_LISTED] for code in used[_FIRST_LISTED:].tolist())
        self._code_of, self._sorted = {value: code for code, value in enumerate(kept, _FIRST_LISTED)}, None
        for column in columns:
            column.host[:] = used.searchsorted(column.host)


def _digest(members: list[Any]) -> int:
    text = repr(list(map(identity, comparable(members)))).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)
