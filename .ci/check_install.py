"""Install the product and the client alone, each from a wheel and from a git URL, and use them outside the checkout."""

import json
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from random import Random

ROOT = Path(__file__).resolve().parent.parent
GIT_URL = f"git+{ROOT.as_uri()}"
TASTES, ITEMS, CUSTOMERS = 5, 100, 150


def run(*command, folder):
    subprocess.run([str(part) for part in command], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def call(url, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"})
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
        time.sleep(0.2)
    sys.exit(f"The installed server did not {what}.")


def pip(venv, *arguments):
    """This environment's pip serves both of the others, which spares installing it in each."""
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "--quiet", *arguments, folder=venv.parent)


def install(venv, *arguments):
    pip(venv, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", *arguments)


def lend_large_packages(venv):
    """Unpacking these again would take longer than all the rest. The other dependencies are installed afresh."""
    here = Path(sysconfig.get_path("purelib"))
    for package in (*here.glob("torch*"), *here.glob("functorch"), *here.glob("sympy*")):
        (venv / here.relative_to(sys.prefix) / package.name).symlink_to(package)


def write_shop(folder):
    """A customer buys only items whose number has the same remainder as their own. The catalogue does not show it."""
    random = Random(0)
    products = [f"{n},Product {n},Aisle {n // 30}" for n in range(ITEMS)]
    orders = [
        f"{customer},{item},purchase,2024-05-{day + 1:02}"
        for customer in range(CUSTOMERS)
        for day, item in enumerate(random.sample(range(customer % TASTES, ITEMS, TASTES), 6))
    ]
    (folder / "products.csv").write_text("\n".join(["sku,name,category", *products]))
    (folder / "orders.csv").write_text("\n".join(["customer_id,sku,event,date", *orders]))


@contextmanager
def serving(venv, data_dir):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [venv / "bin/h2n", "serve", "--port", str(port), "--data-dir", data_dir]
    with subprocess.Popen(command, cwd=venv.parent) as server:
        try:
            wait_for("become ready", lambda: call(f"{url}/readyz"))
            yield url
        finally:
            server.terminate()


def check_product(venv, url):
    run(venv / "bin/h2n", "import", "items", "products.csv", "--url", url, folder=venv.parent)
    run(venv / "bin/h2n", "import", "events", "orders.csv", "--url", url, folder=venv.parent)
    for customer in range(TASTES):
        answer = json.loads(call(f"{url}/recommend", {"user_id": str(customer), "k": 10}))
        ids = [item["id"] for item in answer["items"]]
        if sum(int(item) % TASTES == customer for item in ids) < 7:  # by chance, two would be
            sys.exit(f"Customer {customer} got {ids}, which are not to their taste.")
    call(f"{url}/feedback", {"round_id": answer["round_id"], "item_id": ids[0], "reward": 1})
    wait_for("learn", lambda: json.loads(call(f"{url}/stats"))["learned"] == 1)
    wait_for("serve its dashboard", lambda: b"<html" in call(f"{url}/dashboard"))
    wait_for("serve its browser script", lambda: b"data-h2n" in call(f"{url}/h2n.js"))


def check_client(venv, url):
    run(venv / "bin/python", "-I", ROOT / ".ci/use_client.py", url, folder=venv.parent)


def check_archive(folder, url):
    """The client builds from its source archive, and works from a plain folder, as on AWS Lambda."""
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, folder=ROOT / "client")
    [archive] = folder.glob("h2n_client-*.tar.gz")
    pip(folder / "backend", "uninstall", "--yes", "h2n-client")
    install(folder / "backend", "--no-deps", "--target", folder / "lambda", archive)
    script = shutil.copy(ROOT / ".ci/use_client.py", folder / "lambda")
    run(folder / "backend/bin/python", "-E", script, url, folder=folder)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        product, backend = folder / "product", folder / "backend"
        write_shop(folder)
        for source, venv in ((ROOT, product), (ROOT / "client", backend)):
            run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", source, folder=folder)
            run(sys.executable, "-m", "venv", "--without-pip", venv, folder=folder)
        [product_wheel], [client_wheel] = folder.glob("h2n_bandit-*.whl"), folder.glob("h2n_client-*.whl")
        lend_large_packages(product)

        # The product runs first beside the client's wheel, and then alone.
        install(product, product_wheel, client_wheel)
        install(backend, client_wheel)
        with serving(product, "from-wheel") as url:
            check_product(product, url)
            check_client(backend, url)

        pip(product, "uninstall", "--yes", "h2n-client")
        install(product, "--force-reinstall", "--no-deps", GIT_URL)
        install(backend, "--force-reinstall", "--no-deps", f"{GIT_URL}#subdirectory=client")
        with serving(product, "from-git") as url:
            check_product(product, url)
            check_client(backend, url)
            check_archive(folder, url)
    print("From a wheel and from a git URL, the product recommends from two files, and the client works alone.")


if __name__ == "__main__":
    main()
