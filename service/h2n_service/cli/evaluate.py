"""`h2n evaluate`."""

import json
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from h2n.errors import H2NError
from h2n_service.cli import simulate as files
from h2n_service.cli.remote import DEFAULT_URL, AdminKey, BanditName, Url, connect

if TYPE_CHECKING:
    from h2n.evaluation.offpolicy import Evaluation, LoggedRound, Target
    from h2n.schema.items import Item
    from h2n.schema.settings import Settings
    from h2n_service.client import Client, HistoryEntry


def evaluate(
    file: Annotated[
        Path | None, typer.Argument(help="A folder from `h2n export`, or a log file. Default: the server's log.")
    ] = None,
    model: Annotated[int | None, typer.Option(min=0, help="Score this model version of the server.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Score other settings. Without --model, a new model is trained on the first half of the log.",
        ),
    ] = None,
    policy: Annotated[
        Literal["random", "popular", "h2n"] | None, typer.Option(help="Score a simple policy, or a new model.")
    ] = None,
    include_trained: Annotated[
        bool, typer.Option("--include-trained", help="Also score rounds that the model was trained on.")
    ] = False,
    since: Annotated[str | None, typer.Option(help="Rounds from this time on: ISO 8601 or Unix seconds.")] = None,
    until: Annotated[str | None, typer.Option(help="Rounds before this time.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    items_file: files.ItemsFile = None,
    user: files.UserColumn = None,
    item: files.ItemColumn = None,
    reward: files.RewardColumn = None,
    probability: Annotated[str | None, files.column("The chance that the item had of being shown.")] = None,
    id_column: files.IdColumn = None,
    category: files.CategoryColumns = None,
    path: files.PathColumns = None,
    skip_bad_rows: files.SkipBadRows = False,
    url: Url = DEFAULT_URL,
    bandit: BanditName = "default",
    admin_key: AdminKey = None,
) -> None:
    """Estimate from a log what another model, other settings or a simple policy would have earned."""
    if model is None and not changes and not policy:
        raise H2NError("Say what to score: --model VERSION, --set alpha=0.3, or --policy random, popular or h2n.")
    if policy and (model is not None or (changes and policy != "h2n")):
        raise H2NError(f"--policy {policy} cannot be combined with {'--set' if model is None else '--model'}.")
    from h2n.evaluation import offpolicy
    from h2n.evaluation.specs import parse_settings
    from h2n_service.cli import offline
    from h2n_service.cli.remote import read_time
    from h2n_service.cli.report import progress, tracked
    from h2n_service.files import ItemColumns, LogColumns

    overrides, start, end = parse_settings(changes or ()), read_time(since, "--since"), read_time(until, "--until")
    settings = _changed({}, overrides)
    with connect(url, bandit, admin_key) as client:
        items = None
        item_columns = ItemColumns(id_column, category or (), path or ())
        if items_file := items_file or offline.exported_file(file, "items"):
            items = offline.read_items(items_file, item_columns, skip_bad_rows)
        if file is None:
            stats, settings = client.stats(), _changed(client.info().model_dump(), overrides)
            items = items or list(tracked("Items", client.items(), stats.items))
            served = tracked("Log", client.log(since=start, until=end), stats.rounds + stats.imported)
            log = sorted(map(offline.served_round, served), key=lambda logged: logged.time or 0.0)
        else:
            columns = LogColumns(item, user, reward, probability=probability)
            log = offline.between(offline.read_log(file, columns, items or [], skip_bad_rows), start, end)
            items = items or list({slot.item.id: slot.item for logged in log for slot in logged.slots}.values())
            settings = _changed({"reward_range": _reward_range(log)}, overrides)
        target = (
            _without_version(policy, log, settings, items)
            if model is None
            else _version(client, model, overrides, items)
        )
        with progress("Scoring") as advance:
            found = offpolicy.evaluate(log, target, include_trained=include_trained, progress=advance)
    name = " ".join([policy or ("h2n" if model is None else f"model {model}"), *(changes or ())])
    _report(name, found, as_json)


def _changed(base: dict[str, Any], overrides: dict[str, Any]) -> "Settings":
    from h2n.schema.settings import Settings

    kept = {field.name: base[field.name] for field in fields(Settings) if base.get(field.name) is not None}
    merged = {
        key: {**kept.get(key, {}), **value} if isinstance(value, dict) and key == "advanced" else value
        for key, value in overrides.items()
    }
    return Settings.from_dict({"seed": 0, **kept, **merged})


def _reward_range(log: "list[LoggedRound]") -> tuple[float, float]:
    labels = [0.0, 1.0, *(slot.label for logged in log for slot in logged.slots if slot.label is not None)]
    return min(labels), max(labels)


def _without_version(
    policy: str | None, log: "list[LoggedRound]", settings: "Settings", items: "list[Item]"
) -> "Target":
    from h2n.evaluation.targets import NewModel, Rule
    from h2n.runtime.device import resolve_device

    if policy in ("random", "popular"):
        return Rule(items, popular=policy == "popular")
    return NewModel(log, settings, items, resolve_device("cpu"))


def _version(client: "Client", version: int, overrides: dict[str, Any], items: "list[Item]") -> "Target":
    from h2n.evaluation.histories import PastHistories
    from h2n.evaluation.targets import Model
    from h2n.runtime.device import resolve_device
    from h2n.storage.models import read_history, read_model

    models = {model.version: model for model in client.models()}
    if version not in models:
        kept = ", ".join(map(str, sorted(models))) or "none"
        raise H2NError(f"The server has no model version {version}. It has: {kept}.")
    until, neighbours, histories = models[version].trained_until, None, None
    if (built := models[version].neighbours_version) is not None:
        neighbours = read_history(client.neighbours_file(version))
        histories = PastHistories(partial(_history_of, client))
        # The neighbours know of events, which may follow the last round learned and give away how later ones ended.
        until = max(until or 0.0, min(each.created_at for each in models.values() if each.neighbours_version == built))
    snapshot = read_model(client.model_file(version), resolve_device("cpu"), neighbours)
    trained_under = snapshot.settings.to_dict()
    settings = _changed(trained_under, overrides)
    if settings.needs_new_network(_changed(trained_under, {})):
        raise H2NError("Those settings need a new network. Leave out --model to train one on the log.")
    return Model(snapshot, settings, items, until, histories)


def _history_of(client: "Client", user_id: str) -> "list[HistoryEntry]":
    from h2n_service.client import Refused

    try:
        return client.user(user_id).history
    except Refused as refused:
        if refused.code == "unknown_user":
            return []
        raise


def _report(name: str, found: "Evaluation", as_json: bool) -> None:
    from h2n.evaluation.results import markdown_table
    from h2n_service.cli.report import say

    estimates = found.estimates
    if as_json:
        say(json.dumps({"target": name, "rounds": found.rounds, "left_out": found.left_out, **asdict(estimates)}))
        return
    say(f"Scored {name} on {found.rounds:,} rounds ({estimates.samples:,} shown items).")
    for reason, count in found.left_out.items():
        say(f"Left out {count:,} rounds {reason}.")
    lines = {
        "The log itself": estimates.logged,
        "IPS": estimates.ips,
        "Self-normalised IPS": estimates.snips,
        "Doubly robust": estimates.doubly_robust,
        "Doubly robust minus the log": estimates.difference,
    }
    rows = [[label, "none" if interval is None else f"{interval:.4f}"] for label, interval in lines.items()]
    for line in ["", *markdown_table(["Estimate", "Reward per item [95% interval]"], rows).splitlines(), ""]:
        say(line)
    say(f"Effective sample size {estimates.effective_samples:,.0f}; mean weight {estimates.mean_weight:.2f}.")
    for warning in estimates.warnings:
        say(f"Warning: {warning}")
