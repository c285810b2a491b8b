import json
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from harness.h2n_processes import H2N


@contextmanager
def running_demo(folder, *options, until="Ctrl-C"):
    """Yields the process and what it printed up to a line with `until`."""
    # Settings meant for a real deployment, which the demo must leave alone.
    settings = {"H2N_DATA_DIR": str(folder / "real"), "H2N_ADMIN_KEY": "secret", "TMPDIR": str(folder)}
    command = [*H2N, "demo", *map(str, options)]
    with subprocess.Popen(command, env=os.environ | settings, cwd=folder, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = ""
            while until not in printed:
                line = demo.stdout.readline()
                assert line, printed
                printed += line
            yield demo, printed
        finally:
            demo.terminate()


def address_in(printed):
    return re.search(r"(http://\S+)/dashboard", printed)[1]


def assert_gone(demo, printed, folder):
    assert demo.wait(60) == 0
    assert not [path.name for path in folder.iterdir() if path.name.startswith(("h2n", "real"))]
    with pytest.raises(httpx.ConnectError):
        httpx.get(address_in(printed))


@pytest.mark.slow
def test_the_demo_learns_on_another_port_if_its_own_is_taken_and_can_be_run_again(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken = squatter.getsockname()[1]
        with running_demo(tmp_path, "--port", taken, "--visits", 600) as (demo, printed):
            assert f"Port {taken} is taken" in printed
            at_random, learned = map(float, re.findall(r"([\d.]+)% +[\d.]+% +([\d.]+)%", printed)[-1])
            assert learned > 1.5 * at_random
            assert re.search(r"went most for .*(Cheese|Cookware|Bakery).*\n.*(Cheese|Cookware|Bakery)", printed)
            assert httpx.get(f"{address_in(printed)}/dashboard").is_success
            curl_line = re.search(r"^ +(curl .*)$", printed, re.MULTILINE)[1]
            answer = subprocess.run(curl_line, shell=True, capture_output=True, check=True)
            assert len(json.loads(answer.stdout)["items"]) == 3
            demo.send_signal(signal.SIGINT)
            assert_gone(demo, printed, tmp_path)

    port = httpx.URL(address_in(printed)).port
    with running_demo(tmp_path, "--port", port, until="h2n import events") as (demo, _):
        assert httpx.get(f"{address_in(printed)}/healthz").is_success
        demo.terminate()
        assert_gone(demo, printed, tmp_path)
