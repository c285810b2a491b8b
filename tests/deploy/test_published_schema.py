"""The documented steps for a host whose own API reads every table of `public`."""

import re
import uuid

import psycopg
import pytest

from h2n_service.config import Config
from h2n_service.storage import bandits
from h2n_service.storage.database import open_database
from tests.deploy.tools import ROOT

PAGE = (ROOT / "docs/operations.md").read_text(encoding="utf-8")
TABLES = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE tableowner = %s"


@pytest.fixture
def host(postgres):
    """A database's administrator, its address for any role, and the role of the host's API."""
    url, visitor = postgres.create_database(), f"anon_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {visitor} LOGIN; GRANT ALL ON SCHEMA public TO PUBLIC")
        yield admin, lambda role: url.replace("//h2n@", f"//{role}@"), visitor


def start_h2n(admin, url, role, visitor):
    """Returns the tables that it made."""
    admin.execute(f"ALTER DEFAULT PRIVILEGES FOR ROLE {role} IN SCHEMA public GRANT ALL ON TABLES TO {visitor}")
    with open_database(Config(database_url=url)) as database:
        database.write(bandits.ensure, "shop")
        assert [state.name for state in database.read(bandits.read_all)] == ["shop"]
    return [name for (name,) in admin.execute(TABLES, [role])]


def test_with_its_own_role_and_schema_no_table_is_published(host):
    admin, url_of, visitor = host
    role = f"app_{uuid.uuid4().hex}"
    admin.execute(re.search(r"```sql\n(.*?)```", PAGE, re.DOTALL)[1].replace("h2n_app", role))
    assert {name.partition(".")[0] for name in start_h2n(admin, url_of(role), role, visitor)} == {role}
    with psycopg.connect(url_of(visitor)) as api, pytest.raises(psycopg.errors.InsufficientPrivilege):
        api.execute(f"SELECT * FROM {role}.bandits")


def test_row_level_security_hides_tables_that_are_in_public_already(host):
    admin, url_of, visitor = host
    role = f"app_{uuid.uuid4().hex}"
    admin.execute(f"CREATE ROLE {role} LOGIN")
    tables = start_h2n(admin, url_of(role), role, visitor)
    with psycopg.connect(url_of(visitor), autocommit=True) as api:
        assert api.execute("SELECT name FROM bandits").fetchall() == [("shop",)]
        for name in tables:
            admin.execute(re.search(r"`(ALTER TABLE name .*?)`", PAGE)[1].replace("name", name))
        assert api.execute("SELECT name FROM bandits").fetchall() == []
    assert start_h2n(admin, url_of(role), role, visitor)
