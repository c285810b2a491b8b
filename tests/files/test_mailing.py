"""`h2n recommend` against a real server."""

import csv
import json

import pytest

from h2n import Item
from h2n_service.files.mailing import read_users
from tests.client.lossy import LossyProxy
from tests.files.reading import saved


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def mail(shop, out, *flags):
    return shop.h2n("recommend", f"--out={out}", *flags)


@pytest.fixture
def stocked(shop):
    shop.client.upsert(Item(name) for name in ("=1+1", "007", "c", "d", "e"))
    shop.client.record({"user_id": user, "item_id": "c", "type": "purchase"} for user in ("+49 30", "u2"))
    return shop


@pytest.mark.parametrize(
    "content",
    [
        "007\n\nzoë\n",
        "User ID\r\n'007\r\nzoë",
        "007\nzoë\n".encode("utf-16"),
        "Export\n\nname;customer_id\nA;007\nB;zoë\n",
        '{"user_id": "007"}\n{"user_id": "zoë"}\n',
    ],
)
def test_users_come_as_a_list_or_a_table(tmp_path, content):
    assert list(read_users(saved(tmp_path, content), None)) == ["007", "zoë"]


def test_the_guests_of_an_import_get_no_mail(stocked, tmp_path):
    orders = saved(tmp_path, "order_id,customer_id,item_id\n1,,c\n2,u3,d\n")
    stocked.h2n("import", "events", orders, "--type", "purchase")
    mail(stocked, tmp_path / "mail.csv", "--all-users", "-k", 1)
    assert "guest-1" in [each.id for each in stocked.client.users()]
    assert [row["user_id"] for row in rows_of(tmp_path / "mail.csv")] == ["'+49 30", "u2", "u3"]


def test_weekly_mails_repeat_nothing_stay_text_and_teach_nothing_until_opened(stocked, tmp_path):
    flags = "--all-users", "--k", 3, "--exclude-history", "offered:30", "--exclude-history", "purchase"
    results = [mail(stocked, tmp_path / f"{week}.csv", *flags) for week in range(3)]
    assert "With fewer than 3 items: 2 users." in results[1].text
    assert "no item is eligible for them: 2 users." in results[2].text
    first, second, third = (rows_of(tmp_path / f"{week}.csv") for week in range(3))
    assert ([row["user_id"] for row in first], third) == (["'+49 30", "u2"], [])
    sent = [row[f"item_{slot}"] for row in (first[1], second[1]) for slot in (1, 2, 3)]
    assert sorted(sent) == ["", "", "'007", "'=1+1", "d", "e"]
    logged = stocked.client.round(first[1]["round_id"])
    assert (logged.user_id, logged.placement, [item.seen for item in logged.items]) == ("u2", "mail", [False] * 3)


def test_a_mailing_that_breaks_off_is_completed_under_its_name_with_no_second_rounds(
    stocked, embedded_server, tmp_path
):
    users = saved(tmp_path, "".join(f"u{n}\n" for n in [*range(110), 0]), "users.txt")
    out, flags = tmp_path / "mail.jsonl", ("--users", users, "--name", "w1", "--exclude-history", "offered", "--k", 2)
    with LossyProxy(embedded_server.url) as proxy:
        proxy.faults = [None, "reply", None, (500, {}, b"")]
        broken = mail(stocked, out, *flags, "--url", proxy.url)
    assert (broken.status, out.exists(), "--name w1" in broken.text) == (1, False, True)
    opened = {logged.round_id: [item.id for item in logged.items] for logged in stocked.client.log()}
    assert len(opened) == 100

    assert "with no history: 109 users" in mail(stocked, out, *flags).text
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert opened.items() < {row["round_id"]: [item["id"] for item in row["items"]] for row in rows}.items()
    assert len(rows) == len(list(stocked.client.log())) == 110


def test_a_mailing_of_many_batches_keeps_the_order_and_gives_each_user_their_own_round(stocked, tmp_path, monkeypatch):
    monkeypatch.setattr("h2n_service.cli.mailing.USERS_AT_ONCE", 2)
    users = [f"u{n}" for n in range(9, 0, -1)]
    mail(stocked, tmp_path / "mail.csv", "--users", saved(tmp_path, "\n".join(users)), "--k", 1)
    rows = rows_of(tmp_path / "mail.csv")
    assert [row["user_id"] for row in rows] == [stocked.client.round(row["round_id"]).user_id for row in rows] == users


def test_users_who_fail_are_listed_and_the_others_are_written(stocked, tmp_path):
    mail(stocked, tmp_path / "first.csv", "--users", saved(tmp_path, "u2\n"), "--name", "w1", "--k", 1)
    result = mail(stocked, tmp_path / "mail.csv", "--all-users", "--name", "w1", "--k", 2)
    assert (result.status, "lacks 1 user, listed in" in result.text) == (1, True)
    assert [row["user_id"] for row in rows_of(tmp_path / "mail.csv")] == ["'+49 30"]
    assert list(read_users(tmp_path / "mail.csv.failed.csv", None)) == ["u2"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "either --all-users or --users"),
        (("--all-users", "--exclude-history", "bought"), "exclude_history[0].event"),
        (("--all-users", "--exclude-history", "offered:soon"), "offered:30"),
        (("--all-users", "--k", 10**9), "the limit is"),
        (("--all-users", "--out", "mail.xlsx"), ".jsonl"),
        (("--all-users", "--out", "absent/mail.csv"), "Cannot write absent/mail.csv"),
        (("--all-users", "--dry-run"), "no rounds were opened"),
    ],
)
def test_a_mistake_or_a_dry_run_opens_no_round(stocked, tmp_path, flags, message):
    assert message in mail(stocked, tmp_path / "mail.csv", *flags).text
    assert list(stocked.client.log()) == []


def test_a_mailing_takes_a_strategy_and_a_filter(stocked, tmp_path):
    flags = "--all-users", "--force", "-k", "2", "--strategy", "newest", "--where"
    assert mail(stocked, tmp_path / "mail.jsonl", *flags, '{"$id": {"$ne": "e"}}').status == 0
    assert [item.id for item in next(stocked.client.log()).items] == ["d", "c"]
    assert "key 'prize'" in mail(stocked, tmp_path / "mail.jsonl", *flags, '{"prize": 1}').text
    refused = mail(stocked, tmp_path / "mail.jsonl", *flags, "{price: 1}")
    assert refused.status != 0
    assert "--where" in refused.text
