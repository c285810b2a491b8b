"""Migrations, and how the commands refuse to start."""

import socket
import subprocess
import sys

import pytest
import torch
from alembic import command
from sqlalchemy import text

from h2n_service.config import Config
from h2n_service.storage.database import alembic_config, open_database
from h2n_service.storage.tables import metadata
from harness import run_h2n
from harness.in_process import call_h2n
from tests.service.helpers import in_parallel


def refusal(command, *arguments, **settings):
    """`serve` takes over its process's logging, so it gets one of its own."""
    result = (run_h2n if command == "serve" else call_h2n)(command, *arguments, **settings)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def check_schema(folder, stores):
    def check(connection):
        config = alembic_config(connection)
        config.attributes["metadata"] = metadata
        command.check(config)

    with open_database(Config(data_dir=folder, **stores)) as database:
        database.write(check)


@pytest.mark.slow
def test_simultaneous_migrations_all_succeed_and_give_the_declared_schema(tmp_path, stores):
    results = in_parallel(lambda _: run_h2n("migrate", data_dir=tmp_path, **stores), range(3))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 3
    check_schema(tmp_path, stores)


def test_migrating_gives_the_declared_schema(tmp_path, stores):
    assert call_h2n("migrate", data_dir=tmp_path, **stores).returncode == 0
    check_schema(tmp_path, stores)


def test_a_database_from_a_newer_release_is_left_alone(tmp_path):
    with open_database(Config(data_dir=tmp_path, database_url=None)) as database:
        database.write(lambda connection: connection.execute(text("UPDATE alembic_version SET version_num = '9999'")))
    assert "newer release" in refusal("migrate", data_dir=tmp_path)


def test_a_public_address_is_refused_without_keys(tmp_path):
    assert "--no-auth" in refusal("serve", "--host", "0.0.0.0", "--port", 0, data_dir=tmp_path)


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in refusal("serve", "--port", port, data_dir=tmp_path)


@pytest.mark.parametrize(
    ("setting", "value"), [("max_k", "many"), ("admin_key", " "), ("database_url", "mysql://user:secret-word@/h2n")]
)
def test_a_bad_setting_is_named_but_not_echoed(tmp_path, setting, value):
    message = refusal("migrate", data_dir=tmp_path, **{setting: value})
    assert f"H2N_{setting.upper()}" in message
    assert "secret-word" not in message


def test_a_database_that_does_not_exist_is_reported_without_its_password(postgres):
    message = refusal("migrate", database_url=postgres.url("absent").replace("h2n@", "h2n:secret%25word@"))
    assert 'database "absent" does not exist' in message
    assert "secret" not in message


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "h2n.db").write_text("These are not the bytes of a database. " * 50)
    assert "h2n.db" in refusal("migrate", data_dir=tmp_path)


def test_help_and_migrate_do_not_import_torch(tmp_path):
    code = "import sys; from h2n_service.cli import app; app(standalone_mode=False); sys.exit('torch' in sys.modules)"
    for arguments in (["--help"], ["migrate", "--data-dir", tmp_path]):
        assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("flag", ["--no-trainer", "--workers=2"])
def test_asking_for_cuda_without_a_gpu_is_a_clear_error(tmp_path, flag):
    message = refusal("serve", flag, "--port", 0, data_dir=tmp_path, device="cuda")
    assert "'cuda' was asked for" in message.splitlines()[-1]
