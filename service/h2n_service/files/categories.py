"""An item's categories, from cells that list them and from columns that form a path."""

import re
from collections.abc import Sequence
from itertools import islice, product
from typing import Any

from h2n.schema.checks import DEFAULT_LIMITS
from h2n.schema.items import PATH_SEPARATOR, spaced
from h2n_common.roles import CATEGORIES, LEVELS, fold
from h2n_service.files.columns import Columns, Field
from h2n_service.files.kinds import clean_text, read_structure, share, structure_in
from h2n_service.files.numbers import is_missing
from h2n_service.files.rows import BadValue, Batch, shown

MISSING_LEVEL = "(none)"
# One past the limit, so that a row with too many is reported and not cut short.
MAX_PATHS = DEFAULT_LIMITS.item_categories + 1

_NUMBERED_LEVEL = re.compile(r"(?:category|cat)(?:level|lvl|l)(\d)|(?:level|l)(\d)(?:category)?")
_NUMBERED_CATEGORY = re.compile(r"(?:category|genre)(\d)")
_COUNTED = re.compile(r"[^|;]+\|\d+(;[^|;]+\|\d+)+")  # each name with its votes, as Goodreads has them
_NO_CATEGORY = frozenset({"", "(no genres listed)", "NULL", "\\N", "#N/A", "N/A", "n/a"})


class Categories:
    """Create it before any role is detected, to set aside the columns that flags name; then call `detect`."""

    def __init__(
        self,
        columns: Columns,
        lists: Sequence[str],
        paths: Sequence[str],
        separator: str | None,
        level_separator: str | None,
    ) -> None:
        self._columns = columns
        self._separator = separator
        self._level_separator = level_separator or ("/" if columns.has("allowpurchases") else ">")  # BigCommerce
        self._lists: list[Field] = []
        self._paths: list[list[str]] = []
        self._otherwise = Field()
        for column in columns.resolve_all(lists, "--category"):
            self._claim_list(column)
        for path in paths:
            self._claim_path(columns.resolve_all([path], "--path"))

    def detect(self) -> None:
        if self._lists or self._paths:
            return
        columns = self._columns
        folded = {column: fold(column) for column in columns.free}
        numbered = {column: _NUMBERED_LEVEL.fullmatch(name) for column, name in folded.items()}
        levels = sorted((found[1] or found[2], column) for column, found in numbered.items() if found)
        named = [[each for each in columns.named(tier) if not self._holds_codes(each)] for tier in LEVELS.tiers]
        if any(self._holds_paths(column) for found in named for column in found):
            named = []
        several = sorted(column for column, name in folded.items() if _NUMBERED_CATEGORY.fullmatch(name))
        if column := columns.detect(CATEGORIES._replace(tiers=CATEGORIES.tiers[:1])):
            self._claim_list(column)
        elif len(levels) > 1:
            self._claim_path([column for _, column in levels])
        elif sum(map(bool, named)) > 1:
            self._claim_path([columns.choose(found, LEVELS) for found in named if found])
        elif column := columns.detect(CATEGORIES):
            self._claim_list(column)
            # Shopify's own tree is optional, and many shops fill only `Type`.
            for kind in columns.named("type", among=columns.filled) if columns.has("handle urlhandle") else ():
                self._otherwise = Field(kind, _name)
        elif "class:token_seq" in folded:  # RecBole's name for genres
            self._claim_list("class:token_seq")
        elif several:
            for column in several:
                self._claim_list(column)
            columns.notes.append(f"If the numbered categories are levels of one tree, pass --path {','.join(several)}.")
        else:
            columns.notes.append(
                "No column holds categories, so H2N groups the items itself. Name one with --category."
            )

    @property
    def are_read(self) -> bool:
        return bool(self._lists or self._paths)

    def describe(self) -> None:
        if self._otherwise.column:
            self._columns.also(self._otherwise.column, "the category, where the row has no other")

    def _holds_codes(self, column: str) -> bool:
        """BigCommerce's product type is P for physical, or D for digital."""
        return "type" in fold(column) and share(self._columns.sample[column], lambda value: len(str(value)) == 1) == 1

    def _holds_paths(self, column: str) -> bool:
        """A column of whole paths, or of lists, is not one level of a tree."""
        values = self._columns.sample[column]
        return share(values, lambda value: isinstance(value, list) or PATH_SEPARATOR in str(value)) > 0.5

    def _claim_path(self, path: list[str]) -> None:
        self._paths.append(path)
        for level, column in enumerate(path, 1):
            self._columns.readings[column] = f"level {level} of {len(path)} of the category path"

    def _claim_list(self, column: str) -> None:
        values = self._columns.sample[column]
        texts = {value for value in values if isinstance(value, str) and structure_in(value) is None}
        separator = self._separator or self._detect_separator(column, texts)

        def read(value: Any) -> list[Any]:
            if structure_in(value) is not None:
                # A list is already taken apart, so its texts are kept to the letter.
                names = read_structure(value)
                if not isinstance(names, list):
                    raise BadValue(f"{shown(value)} is not a category or a list of them")
                return [self._from_list(name) for name in names if name]
            text = _name(value)
            if re.match(r"""\[\s*["']""", text):
                raise BadValue(f"{shown(value)} is not a valid JSON list")
            if _COUNTED.fullmatch(text):
                return [part.rpartition("|")[0] for part in text.split(";")]
            parts = text.split(separator) if separator else [text]
            if separator == "," and "\\," in text:  # WooCommerce's way to keep a comma in a name
                parts = [part.replace("\\,", ",") for part in re.split(r"(?<!\\),", text)]
            return [path for path in map(self._path_in, parts) if path]

        how = f", split at {separator!r}" if separator else ""
        self._lists.append(self._columns.field(column, f"the categories{how}", read))

    def _detect_separator(self, column: str, texts: set[str]) -> str | None:
        if column.endswith(":token_seq"):
            return " "
        if self._columns.has("visibilityincatalog") or "(x,y" in column:  # WooCommerce, PrestaShop
            return ","
        if fold(column) == "googleproductcategory":  # one path, whose names have commas
            return None
        for mark in "|;\n":
            if mark != self._level_separator and any(mark in re.sub(r"&#?\w+;", "", text) for text in texts):
                return mark
        listed = sorted(text for text in texts if "," in text)
        # "Comedy, Drama" is a list if Drama also comes first, or Comedy last. "Home, Garden & Tools" is one name.
        parts = {text: [part.strip() for part in text.split(",")] for text in texts}
        whole_names = {names[0] for names in parts.values()} & {names[-1] for names in parts.values()}
        convincing = [text for text in listed if whole_names.intersection(parts[text])]
        if 2 * len(convincing) > len(listed):
            return ","
        if listed:
            self._columns.notes.append(
                f"{shown(listed[0])} in {shown(column)} is read as one category. If commas separate several, pass "
                "--separator ','."
            )
        return None if self._columns.table.typed or self._level_separator == "|" else "|"

    def _path_in(self, text: str) -> str:
        return spaced(text.strip(), self._level_separator.strip())

    def _from_list(self, name: Any) -> Any:
        if isinstance(name, list):
            return PATH_SEPARATOR.join(filter(None, map(_name, name)))
        return self._path_in(name) if isinstance(name, str) and self._level_separator != ">" else name

    def of(self, batch: Batch) -> list[list[Any]]:
        read = self._columns.read
        listed = [read(batch, field) for field in self._lists]
        for path in self._paths:
            listed.append(batch.map(self._paths_of, *(read(batch, Field(column, _name)) for column in path)))
        return [
            [path for paths in row for path in paths or ()] or [otherwise] * bool(otherwise)
            for otherwise, *row in zip(read(batch, self._otherwise), *listed, strict=True)
        ]

    def _paths_of(self, *cells: str | None) -> list[str]:
        levels = list(cells)
        while levels and not levels[-1]:
            levels.pop()
        names = [(level or MISSING_LEVEL).split(self._separator or "|") for level in levels]
        paths = islice(product(*([name.strip() for name in level if name.strip()] for level in names)), MAX_PATHS)
        return [PATH_SEPARATOR.join(path) for path in paths if path]


def _name(value: Any) -> str:
    if isinstance(value, list | dict):
        raise BadValue(f"{shown(value)} is not the name of one category")
    if isinstance(value, float):
        value = "" if is_missing(value) else f"{value:.15g}"
    text = clean_text(str(value))
    return "" if text in _NO_CATEGORY else text
