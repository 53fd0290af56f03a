"""Installed packages, the container, the manifests, and Ray."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import kubernetes_validate
import psutil
import pytest
import yaml

from tests.helpers import (
    OBJECTS,
    PHOTO,
    ROOT,
    answer,
    full_run_only,
    program,
    read_lines,
    scores,
    wait_for,
    write_lines,
)
from tests.servers import RELATUM, free_port, running

KUBERNETES = ROOT / "docker/kubernetes"


def call(*command, **settings):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **settings
    ).stdout


@contextmanager
def loopback_only():
    """This thread, and what it starts, get a network of their own with no way out."""
    libc, new_network = ctypes.CDLL(None, use_errno=True), 0x40000000
    with Path("/proc/thread-self/ns/net").open() as original:
        assert libc.unshare(new_network) == 0, os.strerror(ctypes.get_errno())
        try:
            call(program("ip"), "link", "set", "lo", "up")
            yield
        finally:
            libc.setns(original.fileno(), new_network)


def answers_a_photo(server):
    with httpx.Client(base_url=server.url, timeout=60) as http:
        for path in ("/playground/main.js", "/docs/main.js", "/docs/swagger-ui.css"):
            assert http.get(path).is_success
        assert answer(http, {"model": "spatial"}, PHOTO)["objects"][0]["label"] == "person"
        request = {"model": "cat", "objects": OBJECTS, "top_k": 1}
        return next(iter(scores(answer(http, request, PHOTO)))) == (0, "wear", 1)


@pytest.mark.parametrize(
    "path", [*KUBERNETES.glob("*.yaml"), *KUBERNETES.glob("cameras/*")], ids=lambda path: path.stem
)
def test_kubernetes_manifests_match_the_schemas(path):
    version = kubernetes_validate.utils.latest_version()
    assert kubernetes_validate.validate(yaml.safe_load(path.read_text()), version, strict=True)


def test_prometheus_scrapes_the_pods_port_with_the_pods_key():
    pod = yaml.safe_load((KUBERNETES / "deployment.yaml").read_text())["spec"]["template"]
    monitor = yaml.safe_load((KUBERNETES / "prometheus/monitor.yaml").read_text())["spec"]
    (container,), (scrape,) = pod["spec"]["containers"], monitor["podMetricsEndpoints"]
    variables = {item["name"]: item for item in container["env"]}
    assert monitor["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert scrape["port"] == container["ports"][0]["name"]
    assert (
        scrape["authorization"]["credentials"]
        == variables["RELATUM_API_KEY"]["valueFrom"]["secretKeyRef"]
    )
    assert (
        int(variables["RELATUM_WORKERS"]["value"])
        == container["resources"]["limits"]["nvidia.com/gpu"]
    )


@full_run_only
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_cpu_extra_serves_outside_the_checkout_without_torch(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    call(sys.executable, "-m", "venv", "env")
    url = f"git+file://localhost{ROOT}"
    if source == "wheel":
        call("env/bin/pip", "wheel", "--no-deps", ROOT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    call("env/bin/pip", "install", "--no-compile", f"relatum[cpu,detector] @ {url}")
    assert not {"torch", "gensim"} & {
        item["name"] for item in json.loads(call("env/bin/pip", "list", "--format=json"))
    }
    assert list(tmp_path.glob("env/lib/*/site-packages/relatum_export/recipes/cat.toml"))
    command = ["env/bin/relatum", "serve", "--detector", "--port", port := free_port()]
    with running(command, port) as server:
        assert answers_a_photo(server)


@pytest.fixture
def buildah(tmp_path, monkeypatch):
    """Buildah with a base made by debootstrap, which needs no engine and no registry."""
    monkeypatch.setenv("BUILDAH_ISOLATION", "chroot")
    command = [
        program("buildah"),
        "--storage-driver=vfs",
        f"--root={tmp_path}/store",
        f"--runroot={tmp_path}/run",
    ]
    base = tmp_path / "base"
    call(
        program("debootstrap"),
        "--variant=minbase",
        "--include=python3-venv,ca-certificates",
        "bookworm",
        base,
    )
    shutil.copy(
        "/etc/ssl/certs/ca-certificates.crt", base / "etc/ssl/certs"
    )  # Trust what this host does.
    container = call(*command, "from", "scratch").strip()
    call(*command, "add", container, base, "/")
    passed = [
        f"--env={name}={value}"
        for name, value in os.environ.items()
        if name.startswith(("HF_HUB_", "SSL_CERT_FILE", "PIP_CERT"))
    ]
    call(*command, "config", *passed, container)
    call(*command, "commit", "--rm", container, "base")
    yield command
    shutil.rmtree(tmp_path)


@full_run_only
def test_the_image_serves_offline_as_a_non_root_user_who_can_write_nothing(buildah):
    call(
        *buildah,
        "build",
        "--format=docker",
        "--build-arg=BASE=localhost/base",
        "-f",
        "docker/Dockerfile",
        "-t",
        "relatum",
        ".",
        cwd=ROOT,
    )
    config = json.loads(call(*buildah, "inspect", "--type=image", "relatum"))["Docker"]["config"]
    container, port = call(*buildah, "from", "relatum").strip(), free_port()
    root = Path(call(*buildah, "mount", container).strip())
    for folder in ("tmp", "var/tmp", "var/lib/relatum"):
        (root / folder).chmod(0o555)
    inside = [
        *buildah,
        "run",
        f"--env=RELATUM_PORT={port}",
        "--env=RELATUM_HOST=127.0.0.1",
        "--env=RELATUM_DETECTOR=true",
        "--env=RELATUM_WORKERS=2",
        container,
        "--",
    ]
    assert call(*inside, "id", "-u") == "10001\n"
    assert not list(root.glob("opt/relatum/lib/*/site-packages/torch"))
    with loopback_only(), running([*inside, *config["Entrypoint"], *config["Cmd"]], port) as server:
        assert answers_a_photo(server)
        call(*inside, *config["Healthcheck"]["Test"][1:])


LOCAL_RAY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_worker_niceness": "0"}
RAY_CONFIG = """
import os, sys, time, httpx, ray
from ray import serve
from ray.serve.context import _get_global_client
from ray.serve.schema import ServeDeploySchema

ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
serve.start(http_options={"host": "127.0.0.1", "port": (port := int(sys.argv[1]))})
os.environ["RELATUM_API_KEY"] = "in the shell only"

def app(name, env={}, **args):
    args |= {"device": "cpu", "only": "spatial"}
    own = {"name": name, "route_prefix": f"/{name}", "runtime_env": {"env_vars": env}}
    return own | {"import_path": "relatum.http.ray:build", "args": args}

apps = [app("lost"), app("keyed", {"RELATUM_API_KEY": "sesame"}), app("open", no_api_key=True)]
_get_global_client().deploy_apps(ServeDeploySchema(applications=apps))
for name in ("lost", "keyed", "open"):
    while (state := serve.status().applications[name]).status not in ("RUNNING", "DEPLOY_FAILED"):
        time.sleep(0.2)
    status = httpx.get(f"http://127.0.0.1:{port}/{name}/v1/models").status_code
    print("result", name, status, "no_api_key" in state.message)
"""
RAY_CLUSTER = """
import sys, time, ray
from ray import serve
from relatum.http.ray import Arguments, build

ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[1])})
serve.run(build(Arguments(replicas=2, device="cpu", only="cat-fast")))
print("deployed", flush=True)
time.sleep(900)
"""


@full_run_only
def test_a_serve_config_is_never_open_by_accident():
    with loopback_only():
        command = sys.executable, "-c", RAY_CONFIG, free_port()
        lines = call(*command, env=os.environ | LOCAL_RAY, timeout=180).splitlines()
    results = [line.removeprefix("result ") for line in lines if line.startswith("result ")]
    assert results == ["lost 404 True", "keyed 401 False", "open 200 False"]


@full_run_only
def test_killing_a_ray_replica_loses_no_scene(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    scenes = write_lines(
        tmp_path / "s.jsonl", [{"image_path": "photo.jpg", "objects": OBJECTS}] * 60
    )
    out, port = tmp_path / "out.jsonl", free_port()
    # Ray looks for cloud providers as it starts; here it can reach none.
    with (
        loopback_only(),
        running([sys.executable, "-c", RAY_CLUSTER, port], port, env=LOCAL_RAY) as cluster,
    ):
        wait_for(lambda: "deployed" in cluster.log.read_text(), 180)
        family = psutil.Process(cluster.process.pid).children(recursive=True)
        replicas = [child for child in family if "ServeReplica" in " ".join(child.cmdline())]
        assert len(replicas) == 2
        client = subprocess.Popen(
            [*RELATUM, "batch", scenes, "--url", cluster.url, "--out", out, "--model", "cat-fast"]
        )
        wait_for(lambda: out.exists() and out.stat().st_size)
        replicas[0].kill()
        assert len(out.read_text().splitlines()) < 60
        assert client.wait(180) == 0
    assert sorted(item["id"] for item in read_lines(out) if item["triplets"]) == list(range(1, 61))
