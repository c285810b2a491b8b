"""The manifests go through a real API server, with strict validation and the `restricted` pod security level."""

import json
import secrets
import subprocess
import sys

import pytest
import yaml

from harness import free_port, wait_for
from tests.deploy.tools import find_tool, run_tool, running_tool

OVERLAYS = ["base", "gpu", "workers"]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    for name in ("etcd", "kube-apiserver", "kubectl"):
        find_tool(name)
    folder = tmp_path_factory.mktemp("kubernetes")
    token, port = secrets.token_hex(), free_port()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (folder / "config").touch()
    run_tool("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    etcd = [
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
    ]
    api_server = [
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        f"--service-account-key-file={folder / 'accounts.key'}",
        f"--service-account-signing-key-file={folder / 'accounts.key'}",
        "--service-account-issuer=https://127.0.0.1",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    connection = [
        f"--kubeconfig={folder / 'config'}",
        f"--cache-dir={folder / 'cache'}",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={folder / 'apiserver.crt'}",
        f"--token={token}",
        "--warnings-as-errors",
    ]

    def run(*arguments, **options):
        return run_tool("kubectl", *connection, *arguments, **options)

    with running_tool("etcd", *etcd, folder=folder), running_tool("kube-apiserver", *api_server, folder=folder):
        wait_for(lambda: run("get", "--raw=/readyz", check=False).returncode == 0, "the API server", interval=0.5)
        for namespace in OVERLAYS:
            run("create", "namespace", namespace)
            run("label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
        yield run


def build(overlay):
    return run_tool("kustomize", "build", f"docker/kubernetes/{overlay}").stdout


def api_pod(overlay):
    resources = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(build(overlay))}
    return resources["Deployment", "h2n-api"]["spec"]["template"]["spec"]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_api_server_accepts_the_manifests_without_a_warning(kubectl, overlay):
    applied = kubectl("apply", "-n", overlay, "--validate=strict", "-o=json", "-f", "-", input=build(overlay))
    kinds = {resource["kind"] for resource in json.loads(applied.stdout)["items"]}
    assert kinds == {"ConfigMap", "Deployment", "HorizontalPodAutoscaler", "PodDisruptionBudget", "Service"}


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [("readinessProbe", "readynessProbe", "readynessProbe"), ("runAsNonRoot: true", "runAsUser: 0", "restricted")],
)
def test_the_api_server_would_catch_a_mistake(kubectl, right, wrong, complaint):
    manifests = build("base").replace(right, wrong).replace("name: h2n-api", "name: mistaken")
    done = kubectl("apply", "-n", "base", "--dry-run=server", "-f", "-", input=manifests, check=False)
    assert done.returncode != 0
    assert complaint in done.stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_each_selector_picks_its_own_pods_and_each_pod_has_probes_and_requests(overlay):
    resources = list(yaml.safe_load_all(build(overlay)))
    pods = {each["metadata"]["name"]: each["spec"]["template"] for each in resources if each["kind"] == "Deployment"}
    for resource in resources:
        if selector := resource.get("spec", {}).get("selector"):
            labels = selector.get("matchLabels", selector).items()
            picked = [name for name, pod in pods.items() if labels <= pod["metadata"]["labels"].items()]
            assert picked == [resource["metadata"]["name"]]
    for pod in pods.values():
        (container,) = pod["spec"]["containers"]
        assert {"startupProbe", "livenessProbe"} <= set(container)
        assert set(container["resources"]["requests"]) == {"cpu", "memory"}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_api_pod_requests_a_core_for_each_worker(overlay):
    """The autoscaler's target is a share of the request."""
    (container,) = api_pod(overlay)["containers"]
    assert container["resources"]["requests"]["cpu"] == container["args"][container["args"].index("--workers") + 1]


@pytest.mark.parametrize("overlay", ["base", "workers", "gpu"])
def test_an_api_pod_compiles_the_kernel_before_it_starts_and_where_the_server_finds_it(overlay):
    pod = api_pod(overlay)
    (first,), (server,) = pod["initContainers"], pod["containers"]
    assert (first["image"], first["volumeMounts"]) == (server["image"], server["volumeMounts"])
    assert first["envFrom"][0] in server["envFrom"]
    assert f"NUMBA_CACHE_DIR: {first['volumeMounts'][0]['mountPath']}\n" in build(overlay)


def test_the_command_that_a_pod_runs_first_brings_in_the_kernel():
    _python, flag, program = api_pod("base")["initContainers"][0]["command"]
    check = "import sys; assert 'h2n.scoring.kernel.scorer' in sys.modules"
    assert subprocess.run([sys.executable, flag, f"{program}; {check}"], stdin=subprocess.DEVNULL).returncode == 0


def test_a_gpu_pod_finds_the_driver_on_gke():
    pod = api_pod("gpu")
    assert {"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64"} in pod["containers"][0]["env"]
