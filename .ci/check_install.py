"""Install the wheel, and then the git URL, outside the checkout, and see each serve and learn."""

import json
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(*command, folder):
    subprocess.run([str(part) for part in command], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def call(url, body=None, method=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return response.read()


def wait_for(what, condition):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except OSError:
            pass
        time.sleep(0.5)
    sys.exit(f"The installed server did not {what}.")


def check_serving(h2n, folder, data_dir):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([h2n, "serve", "--port", str(port), "--data-dir", data_dir], cwd=folder) as server:
        try:
            wait_for("become ready", lambda: call(f"{url}/readyz"))
            call(f"{url}/items", {"items": [{"id": "a"}, {"id": "b"}]}, "PUT")
            call(f"{url}/feedback", {"round_id": json.loads(call(f"{url}/recommend", {}))["round_id"], "reward": 1})
            wait_for("learn", lambda: json.loads(call(f"{url}/stats"))["learned"] == 1)
            wait_for("serve its dashboard", lambda: b"<html" in call(f"{url}/dashboard"))
        finally:
            server.terminate()


def lend_large_packages(venv):
    """Unpacking these again would take longer than all the rest. The other dependencies are installed afresh."""
    here = Path(sysconfig.get_path("purelib"))
    for package in (*here.glob("torch*"), *here.glob("functorch"), *here.glob("sympy*")):
        (venv / here.relative_to(sys.prefix) / package.name).symlink_to(package)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT, folder=folder)
        run(sys.executable, "-m", "venv", "venv", folder=folder)
        lend_large_packages(folder / "venv")
        install = (
            folder / "venv/bin/pip",
            "install",
            "--quiet",
            "--no-compile",
            "--constraint",
            ROOT / "constraints.txt",
        )
        run(*install, *folder.glob("*.whl"), folder=folder)
        check_serving(folder / "venv/bin/h2n", folder, "from-wheel")
        run(*install, "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}", folder=folder)
        check_serving(folder / "venv/bin/h2n", folder, "from-git")
    print("The wheel and the git URL both install, serve and learn.")


if __name__ == "__main__":
    main()
