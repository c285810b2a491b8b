"""The verbs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar
from uuid import uuid4

import httpx
from pydantic import ValidationError

from h2n_client._errors import NoAnswer, Refused
from h2n_client._results import (
    BanditInfo,
    Erased,
    ErasedByBandit,
    Event,
    Experiment,
    Feedback,
    Imported,
    Key,
    Model,
    Moved,
    Page,
    Placement,
    Recommendation,
    Recorded,
    Result,
    Round,
    Stats,
    StoredItem,
    Token,
    User,
    UserSummary,
)
from h2n_client._transport import (
    PASSING_STATUSES,
    Transport,
    batched_bodies,
    encode,
    given,
    refusal,
    segment,
    unix_seconds,
)
from h2n_common.errors import H2NError, InvalidInput
from h2n_common.item import Item
from h2n_common.tables import event_records, is_table, present, records_of

DEFAULT_URL = "http://127.0.0.1:8000"
DATABASE_DOWN = "database_unavailable"
PAGE_SIZE = 1000
# Few enough that a busy server decides them within the default timeout.
BATCH_REQUESTS = 100

Id = str | int
ItemLike = Item | Mapping[str, Any]
Moment = datetime | float
R = TypeVar("R", bound=Result)


class Client:
    """One bandit of an H2N server. Threads may share it.

    `timeout` bounds, in seconds, each wait for the network. A call is tried up to `retries` more times, and only in
    ways that cannot count twice. It pauses between tries as `Retry-After` asks, for at most `max_wait` seconds in all.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        bandit: str = "default",
        timeout: float = 5.0,
        retries: int = 3,
        max_wait: float = 10.0,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidInput("url", f"must start with http:// or https://, got {url!r}")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise InvalidInput("api_key", "must be printable ASCII, with no line break")
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            http = httpx.Client(base_url=url, headers=headers, timeout=timeout, transport=transport)
        except httpx.InvalidURL as error:
            raise InvalidInput("url", f"is not valid: {error}") from error
        self.bandit = bandit
        self._transport = Transport(http, retries, max_wait)

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Serving and learning

    def recommend(
        self,
        context: Iterable[float] | Mapping[str, Any] | None = None,
        *,
        user_id: Id | None = None,
        k: int | None = None,
        candidates: Iterable[ItemLike] | None = None,
        only: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        categories: Iterable[str] | None = None,
        exclude_history: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
        seed_items: Iterable[Id] | None = None,
        relation: str | None = None,
        base_scores: Mapping[Any, float] | None = None,
        placement: str | None = None,
        context_vector: Iterable[float] | None = None,
        where: Mapping[str, Any] | None = None,
        boost: Iterable[Mapping[str, Any]] | None = None,
        max_per: Mapping[str, int] | None = None,
        pinned_items: Iterable[Mapping[str, Any]] | None = None,
        baseline: Iterable[Id] | None = None,
        return_attributes: Iterable[str] | bool | None = None,
        strategy: str | None = None,
        half_life_seconds: float | None = None,
        objective: str | Mapping[str, str] | None = None,
        after: Recommendation | str | None = None,
        explain: bool = False,
        defer: bool = False,
        round_id: str | None = None,
        preview: bool = False,
        debug: bool = False,
    ) -> Recommendation:
        """Choose items and open a round. Without a `round_id` one is made up, so that a retry opens no second round.

        Without `k` you get as many as the saved placement says, or else as `baseline` has, or else one.
        """
        fields = {
            "context": context,
            "user_id": user_id,
            "k": k,
            "candidates": candidates,
            "only": only,
            "exclude": exclude,
            "categories": categories,
            "exclude_history": exclude_history,
            "seed_items": seed_items,
            "relation": relation,
            "base_scores": _with_text_keys(base_scores),
            "placement": placement,
            "context_vector": context_vector,
            "where": where,
            "boost": boost,
            "max_per": max_per,
            "pinned_items": pinned_items,
            "baseline": baseline,
            "return_attributes": return_attributes,
            "strategy": strategy,
            "half_life_seconds": half_life_seconds,
            "objective": objective,
            "after": None if after is None else _round_id(after, "after"),
            "explain": explain or None,
            "defer": defer or None,
            "round_id": round_id,
            "preview": preview or None,
            "debug": debug or None,
        }
        body = given({name: _reusable(value) for name, value in fields.items()})
        if round_id is not None or preview:
            return _read(Recommendation, self._send("POST", "/recommend", encode(body)))
        try:
            named = encode(body | {"round_id": uuid4().hex})
            response = self._send("POST", "/recommend", named, final_code=DATABASE_DOWN)
        except Refused as refused:
            if refused.code != DATABASE_DOWN or refused.maybe_applied:
                raise
            # Without its database the server cannot check a round id, but it still serves requests that have none.
            response = self._send("POST", "/recommend", encode(body), idempotent=False)
        return _read(Recommendation, response)

    def recommend_batch(
        self, requests: Iterable[Mapping[str, Any]], *, distinct: bool = False
    ) -> list[Recommendation | Refused]:
        """Answer any number of requests, each a dict of `recommend`'s arguments, in order.

        One that the server refuses has its `Refused` in its place, and does not stop the others. With `distinct`, up to
        100 requests get no item twice, and earlier ones choose first.
        """
        answers: list[Recommendation | Refused] = []
        bodies = map(_batch_request, records_of(requests, "requests", "{'user_id': 'u7', 'k': 10}"))
        while waiting := dict(enumerate(islice(bodies, None if distinct else BATCH_REQUESTS))):
            batch: dict[int, Recommendation | Refused] = {}
            self._transport.until(partial(self._settle, waiting, batch, distinct))
            answers += batch.values()
        return answers

    def _settle(self, waiting: dict[int, Any], batch: dict[int, Recommendation | Refused], distinct: bool) -> bool:
        """Sends the requests that have no final answer in `batch`, and says whether all have one now."""
        places = [place for place in waiting if distinct or place not in batch or _is_passing(batch[place])]
        batch.update(zip(places, self._decide(list(map(waiting.__getitem__, places)), distinct), strict=True))
        return not any(map(_is_passing, batch.values()))

    def _decide(self, requests: list[Mapping[str, Any]], distinct: bool) -> Iterator[Recommendation | Refused]:
        for body in (
            [encode({"requests": requests, "distinct": True})] if distinct else batched_bodies("requests", requests)
        ):
            response = self._send("POST", "/recommend/batch", body)
            try:
                for result in response.json()["results"]:
                    yield refusal(result["status"], result) if "code" in result else Recommendation(**result)
            except (KeyError, TypeError, ValueError) as error:
                raise _not_understood(response) from error

    def impressions(self, round_id: Recommendation | str, item_ids: Iterable[Id]) -> None:
        """Say which items of a deferred round were really seen."""
        self._send("POST", f"/rounds/{segment(_round_id(round_id))}/impressions", encode({"item_ids": item_ids}))

    def feedback(
        self,
        round_id: Recommendation | str | None = None,
        *,
        reward: float,
        item_id: Id | None = None,
        user_id: Id | None = None,
        event_id: str | None = None,
    ) -> Feedback:
        """Record a reward, for a round or for `user_id` and `item_id`.

        Without an `event_id` one is made up, so that a retry is a duplicate. Pass your own if your code may repeat.
        """
        fields = {
            "round_id": None if round_id is None else _round_id(round_id),
            "item_id": item_id,
            "user_id": user_id,
            "reward": reward,
            "event_id": uuid4().hex if event_id is None else event_id,
        }
        return _read(Feedback, self._send("POST", "/feedback", encode(given(fields))))

    def learn(
        self, decision: Recommendation, reward: float | None = None, *, rewards: Mapping[str, float] | None = None
    ) -> list[Feedback]:
        """As `Bandit.learn`: one `reward` for a single item, or `rewards` by item id."""
        if reward is not None and rewards is None:
            return [self.feedback(decision, reward=reward)]
        if rewards is not None and reward is None:
            return [self.feedback(decision, item_id=item_id, reward=value) for item_id, value in rewards.items()]
        raise InvalidInput("reward", "or rewards is required, and not both")

    def fit(self, rows: Iterable[Mapping[str, Any]]) -> Imported:
        """Warm-start from past interactions: rows of `POST /log`, or a data frame of them.

        A row with a `key` is learned once however often it is sent. Others get a key that covers this call's retries.
        """
        records = records_of(rows, "rows", "{'user_id': 'u7', 'item_id': 'm1', 'reward': 1}")
        if is_table(rows):
            records = ({name: present(cell) for name, cell in record.items()} for record in records)
        keyed = _with_ids("key", map(given, records))
        imported = duplicates = 0
        for body in batched_bodies("rows", keyed):
            answer = _read(Imported, self._send("POST", "/log", body))
            imported += answer.imported
            duplicates += answer.duplicates
        return Imported(imported=imported, duplicates=duplicates)

    # Events and users

    def record(self, events: Any, *, credit: bool = True) -> Recorded:
        """Add what users did to their histories: any number of dicts, or a pandas, polars or Arrow table.

        An event has `user_id`, `item_id` and `type`, and may have `time`, `event_id`, `basket_id` and `value`. One
        without an `event_id` gets one that covers this call's retries. The lines of one order may share an id.
        `credit=False` keeps old events from counting as rewards.
        """
        recorded = duplicates = credited = 0
        named = _with_ids("event_id", event_records(events))
        try:
            for body in batched_bodies("events", named, credit=None if credit else False):
                answer = _read(Recorded, self._send("POST", "/events", body))
                recorded += answer.recorded
                duplicates += answer.duplicates
                credited += answer.credited
        except H2NError as error:
            if sent := recorded + duplicates:
                error.add_note(f"The first {sent:,} events are stored. An index from the server counts from there.")
            raise
        return Recorded(recorded=recorded, duplicates=duplicates, credited=credited)

    def events(self) -> Iterator[Event]:
        """The retained events, fetched a page at a time. Rewards and imported rows are in `log`."""
        return self._pages(Event, "/events", "events", {})

    def users(self) -> Iterator[UserSummary]:
        """The users who have a history, fetched a page at a time."""
        return self._pages(UserSummary, "/users", "users", {})

    def user(self, user_id: Id) -> User:
        """One user's whole history, and their side of the holdout."""
        first, *others = (_read(User, page) for page in self._responses(f"/users/{segment(user_id)}", {}))
        history = [entry for page in (first, *others) for entry in page.history]
        return User(**first.model_dump(exclude={"history", "next_cursor"}), history=history)

    def merge_users(self, from_id: Id, into: Id) -> Moved:
        """At sign-in: the first id's history becomes the second's."""
        return _read(Moved, self._send("POST", "/users/merge", encode({"from": from_id, "into": into})))

    def delete_user(self, user_id: Id) -> None:
        """Erase a user's history, rounds and rewards."""
        self.delete_users([user_id])  # in a path, a proxy may turn the id into another

    def delete_users(self, ids: Iterable[Id], *, all_bandits: bool = False) -> dict[str, Erased]:
        """Erase any number of users, from this bandit or from all. Returns what went, by the bandit's name."""
        totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for body in batched_bodies("ids", _id_list(ids), all_bandits=all_bandits):
            for name, erased in _read(ErasedByBandit, self._send("POST", "/users/delete", body)).bandits.items():
                totals[name].update(erased.model_dump(include=set(Erased.model_fields)))
        return {name: Erased(**counts) for name, counts in totals.items()}

    # The catalogue

    def upsert(self, items: Iterable[ItemLike]) -> None:
        """Add or replace any number of items. They go in batches of up to 1,000, each all or nothing."""
        for body in batched_bodies("items", items):
            self._send("PUT", "/items", body)

    def patch(self, changes: Iterable[Mapping[str, Any]]) -> None:
        """Merge each change, such as `{"id": "m1", "active": False}`, into its item."""
        for body in batched_bodies("items", changes):
            self._send("PATCH", "/items", body)

    def remove(self, ids: Iterable[Id]) -> None:
        """Delete items. Unknown ids are ignored."""
        for body in batched_bodies("ids", _id_list(ids)):
            self._send("POST", "/items/delete", body)

    def item(self, item_id: Id) -> Item:
        return _item(_read(StoredItem, self._send("GET", f"/items/{segment(item_id)}")))

    def items(self) -> Iterator[Item]:
        """The whole catalogue, inactive and blocked items included, fetched a page at a time."""
        return map(_item, self._pages(StoredItem, "/items", "items", {}))

    # Saved placements

    def save_placement(self, name: str, *, if_match: str | None = None, **defaults: Any) -> Placement:
        """Replace what is saved under `name`. With an `etag` as `if_match`, only if nobody has changed it since."""
        return _placement(self._send("PUT", f"/placements/{segment(name)}", encode(defaults), if_match=if_match))

    def placement(self, name: str) -> Placement:
        return _placement(self._send("GET", f"/placements/{segment(name)}"))

    def placements(self) -> list[Placement]:
        return list(self._pages(Placement, "/placements", "placements", None))

    def delete_placement(self, name: str, *, if_match: str | None = None) -> None:
        self._delete(f"/placements/{segment(name)}", if_match)

    # Experiments

    def start_experiment(self, name: str, *, placement: str, variants: Mapping[str, Mapping[str, Any]]) -> Experiment:
        """Each variant has a `share`, and may override what the placement saves. The first is the control."""
        body = encode({"placement": placement, "variants": variants})
        return _read(Experiment, self._send("PUT", f"/experiments/{segment(name)}", body))

    def experiment(self, name: str) -> Experiment:
        return _read(Experiment, self._send("GET", f"/experiments/{segment(name)}"))

    def experiments(self) -> list[Experiment]:
        return list(self._pages(Experiment, "/experiments", "experiments", None))

    def finish_experiment(self, name: str, *, adopt: str | None = None) -> Experiment:
        """End it and keep its results. `adopt` names the variant to save into the placement."""
        return _read(Experiment, self._send("POST", f"/experiments/{segment(name)}/finish", encode({"adopt": adopt})))

    def delete_experiment(self, name: str) -> None:
        self._delete(f"/experiments/{segment(name)}")

    # Keys and tokens

    def create_key(
        self, name: str, scopes: Iterable[str], *, bandits: Iterable[str] | None = None, origins: Iterable[str] = ()
    ) -> Key:
        """Its text, `key`, is given only this once. Without `bandits` it opens all that this client's key does."""
        body = encode(given({"name": name, "scopes": scopes, "bandits": bandits, "origins": origins}))
        return _read(Key, self._send("POST", "/keys", body, idempotent=False))

    def keys(self) -> list[Key]:
        return list(self._pages(Key, "/keys", "keys", None))

    def delete_key(self, key_id: str) -> None:
        self._delete(f"/keys/{segment(key_id)}")

    def create_token(
        self, user_id: Id, key_id: str, *, expires_in_seconds: float | None = None, visitor_token: str | None = None
    ) -> Token:
        """For a signed-in user's browser, under that browser key. The history of `visitor_token` becomes theirs."""
        fields = {"expires_in_seconds": expires_in_seconds, "visitor_token": visitor_token}
        return _read(
            Token, self._send("POST", "/tokens", encode(given({"user_id": user_id, "key_id": key_id} | fields)))
        )

    # The log

    def round(self, round_id: Recommendation | str) -> Round:
        return _read(Round, self._send("GET", f"/rounds/{segment(_round_id(round_id))}"))

    def log(self, *, since: Moment | None = None, until: Moment | None = None) -> Iterator[Round]:
        """The retained rounds, oldest first, fetched a page at a time."""
        return self._pages(Round, "/log", "rounds", {"since": unix_seconds(since), "until": unix_seconds(until)})

    def stats(self, *, placement: str | None = None) -> Stats:
        return _read(Stats, self._send("GET", "/stats", params={"placement": placement}))

    # Bandits and their models

    def configure(self, **settings: Any) -> BanditInfo:
        """Create this client's bandit, or change its settings. Those left out keep their values."""
        return _read(BanditInfo, self._send("PUT", f"/bandits/{segment(self.bandit)}", encode(settings)))

    def info(self) -> BanditInfo:
        return _read(BanditInfo, self._send("GET", f"/bandits/{segment(self.bandit)}"))

    def bandits(self) -> list[BanditInfo]:
        return list(self._pages(BanditInfo, "/bandits", "bandits", None))

    def delete_bandit(self) -> None:
        """Delete this client's bandit, with its catalogue, log and models."""
        self._delete(f"/bandits/{segment(self.bandit)}")

    def models(self) -> list[Model]:
        return list(self._pages(Model, "/models", "models", None))

    def model_file(self, version: int) -> bytes:
        return self._send("GET", f"/models/{segment(version)}/file").content

    def neighbours_file(self, version: int) -> bytes:
        """The item neighbours that go with this model version, if it has a `neighbours_version`."""
        return self._send("GET", f"/models/{segment(version)}/neighbours").content

    def pin(self, version: int) -> None:
        """Serve this model version on every replica, while training goes on."""
        self._send("PUT", "/models/pin", encode({"version": version}))

    def unpin(self) -> None:
        self._delete("/models/pin")

    def retrain(self, *, exclude: Iterable[tuple[Moment, Moment]] | None = None, force: bool = False) -> None:
        """Start to rebuild the model from the retained log, leaving out the `(since, until)` ranges of bad data.

        Without `force`, one that would forget most of what was learned is refused with the code `would_forget`.
        """
        ranges = None if exclude is None else [{"since": since, "until": until} for since, until in exclude]
        self._send("POST", "/retrain", encode(given({"exclude": ranges, "force": force or None})), idempotent=False)

    def _send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        params: Mapping[str, Any] | None = None,
        *,
        idempotent: bool = True,
        final_code: str = "",
        if_match: str | None = None,
    ) -> httpx.Response:
        # The routes under /bandits name theirs in the path, and it may not exist yet.
        query = {"bandit": None if path.startswith("/bandits") else self.bandit, **(params or {})}
        # Sent again, a conditional write would be refused for the change that it had made itself.
        idempotent &= if_match is None
        return self._transport.send(
            method, path, body, query, idempotent=idempotent, final_code=final_code, if_match=if_match
        )

    def _delete(self, path: str, if_match: str | None = None) -> None:
        try:
            self._send("DELETE", path, if_match=if_match)
        except Refused as refused:
            # A retry finds nothing to delete when the attempt whose answer was lost did the work.
            if not (refused.status == 404 and refused.maybe_applied):
                raise

    def _pages(self, kind: type[R], path: str, field: str, filters: Mapping[str, Any] | None) -> Iterator[R]:
        """The entries under `field` of every page. A listing without `filters` comes whole."""
        for response in self._responses(path, filters):
            try:
                entries = [kind.model_validate(entry) for entry in response.json()[field]]
            except (KeyError, TypeError, ValueError) as error:
                raise _not_understood(response) from error
            yield from entries

    def _responses(self, path: str, filters: Mapping[str, Any] | None) -> Iterator[httpx.Response]:
        params = {} if filters is None else {"limit": PAGE_SIZE, **filters}
        while True:
            response = self._send("GET", path, params=params)
            yield response
            params["cursor"] = _read(Page, response).next_cursor
            if params["cursor"] is None:
                return


def _read(kind: type[R], response: httpx.Response) -> R:
    try:
        return kind.model_validate_json(response.content)
    except ValidationError as error:
        raise _not_understood(response) from error


def _not_understood(response: httpx.Response) -> NoAnswer:
    failure = NoAnswer(f"The answer to {response.url.path} is not one of H2N's. Is the URL that of an H2N server?")
    failure.maybe_applied = True
    return failure


def _item(stored: StoredItem) -> Item:
    fields = stored.features, stored.active, stored.expires_at, stored.vector, stored.attributes, stored.blocked
    return Item(stored.id, tuple(stored.categories), *fields, stored.aliases)


def _placement(response: httpx.Response) -> Placement:
    placement = _read(Placement, response)
    placement._etag = response.headers.get("ETag")
    return placement


def _round_id(source: Recommendation | str, field: str = "round_id") -> str:
    round_id = source.round_id if isinstance(source, Recommendation) else source
    if round_id is None:
        raise InvalidInput(field, "is missing: a preview opens no round")
    return round_id


def _reusable(values: object) -> object:
    """A request may be encoded twice, and a generator would be empty the second time."""
    return list(values) if isinstance(values, Iterator) else values


def _with_ids(field: str, records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A record without an id gets one, so that sending it again counts once."""
    call = uuid4().hex
    return ({field: f"{call}-{number:09}"} | record for number, record in enumerate(records))


def _id_list(ids: Iterable[Id]) -> Iterable[Id]:
    if isinstance(ids, str):
        raise InvalidInput("ids", "must be a list of ids, not one id")
    return ids


def _with_text_keys(scores: Any) -> Any:
    """JSON cannot take numpy's integers as keys."""
    return {str(item_id): score for item_id, score in scores.items()} if hasattr(scores, "items") else scores


def _batch_request(request: Mapping[str, Any]) -> dict[str, Any]:
    body = {name: _reusable(value) for name, value in request.items()}
    if isinstance(after := body.get("after"), Recommendation):
        body["after"] = _round_id(after, "after")
    named = {} if request.get("preview") else {"round_id": uuid4().hex}
    return named | given(body | {"base_scores": _with_text_keys(request.get("base_scores"))})


def _is_passing(answer: Recommendation | Refused) -> bool:
    return isinstance(answer, Refused) and answer.status in PASSING_STATUSES
