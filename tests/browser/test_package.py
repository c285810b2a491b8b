"""The TypeScript package, as it is packed, and the files that are built from its source."""

import gzip
import json
import os
import shutil
import subprocess
import sys

import pytest

from harness import free_port
from harness.in_process import LocalServer
from tests.deploy.tools import ROOT, VERSION, find_tool
from tests.service.keys import ADMIN

JS = ROOT / "js"
USE = """import { Client, PageClient } from "h2n-client";
const id: string | undefined = (await new Client({ url: "" }).recommend({ k: 2, strategy: "newest" })).items[0]?.id;
// @ts-expect-error
await new Client({ url: "" }).recommend({ strategy: "oldest" });
// @ts-expect-error
await new PageClient({ url: "", key: "" }).recommend({ placement: "home", where: {} });
"""


def run(*command, folder=JS, **options):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def tools():
    find_tool("npm")
    run("make", "js/node_modules/.installed", folder=ROOT)


def test_the_committed_types_and_script_are_what_make_js_builds(embedded_server):
    types = run("npm", "--silent", "run", "types", input=run(sys.executable, "openapi.py"))
    script = embedded_server.http.get("/h2n.js")
    is_current = (types, run("npm", "--silent", "run", "script")) == ((JS / "src/schema.ts").read_text(), script.text)
    assert is_current, "Run `make js`."
    assert len(gzip.compress(script.content)) < 10_000


def test_the_packed_file_installs_alone_has_its_types_and_passes_its_tests(tmp_path):
    run("npm", "pack", "--pack-destination", tmp_path)
    (tmp_path / "package.json").write_text(json.dumps({"type": "module"}))
    run("npm", "install", "--offline", f"./h2n-client-{VERSION}.tgz", folder=tmp_path)
    assert [each.name for each in (tmp_path / "node_modules").glob("[!.]*")] == ["h2n-client"]
    (tmp_path / "use.ts").write_text(USE)
    options = "--noEmit", "--strict", "--module", "nodenext", "--target", "es2022"
    run(JS / "node_modules/.bin/tsc", *options, "use.ts", folder=tmp_path)
    shutil.copy(JS / "test/client.test.js", tmp_path)
    with LocalServer(tmp_path, admin_key=ADMIN) as server:
        settings = {"H2N_URL": server.url, "H2N_ADMIN_KEY": ADMIN, "CLOSED_URL": f"http://127.0.0.1:{free_port()}"}
        run("node", "client.test.js", folder=tmp_path, env=os.environ | settings)
