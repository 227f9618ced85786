"""The examples of docs/kubernetes.md, typed in order: from the Containerfile to a running service."""

import json
import os
import shutil

import pytest
import yaml
from control_plane import ADDRESS, ROOT, TOOLS, Release, manifest, run, wait_for
from doc_examples import Reader, examples_of
from harness import Caller
from node import PATIENCE

REGISTRY = f"{ADDRESS}:5000"
# The node has one slow core. All else is the chart's default.
ON_A_SMALL_NODE = {
    "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
    "probes": {"timeoutSeconds": 30, "startupSeconds": PATIENCE},
}
# It changes no cgroup and no network. A build has the machine's own network, for apt.
PODMAN = """
export BUILDAH_ISOLATION=chroot CONTAINERS_REGISTRIES_CONF=~/registries.conf
[ "$1" != build ] || enter="nsenter --net=/proc/1/fd/9"
exec $enter {program} --root ~/images --cgroup-manager cgroupfs --events-backend none "$@"
"""
REGISTRIES = f"""
[[registry]]
location = "docker.io"
blocked = true

[[registry]]
location = "{REGISTRY}"
insecure = true
"""


@pytest.fixture
def reader(plane, tmp_path):
    """Is root, at the top of the repository, and has kubectl and Helm for the tests' cluster."""
    caller = Caller(ROOT / "build/holdfast", tmp_path, is_root=True)
    caller.env |= {name: value for name, value in os.environ.items() if name == "http_proxy"}
    caller.env["no_proxy"] = f"localhost,{ADDRESS}"  # The proxy is for the build's apt alone.
    caller.env |= {"KUBECONFIG": str(plane.kubeconfig), "PATH": f"/usr/sbin:/usr/bin:{TOOLS}"}
    small = caller.write("~/small.json", json.dumps(ON_A_SMALL_NODE))
    caller.program("~/bin/helm", f'exec {TOOLS}/helm "$@" -f {small}')
    reader = Reader(caller, examples_of("kubernetes.md"), 2 * PATIENCE)
    reader.spellings[r"registry\.web\.test"] = REGISTRY
    reader.do(f"cd {ROOT}")
    yield reader
    caller.close()


def with_podman(reader):
    """What it writes outside its own folder goes with the test. Its base image is bootstrapped."""
    for place in ("/dev/shm", "/etc", "/run", "/var/lib"):
        upper, work = (reader.caller.mkdir(f"~/{part}{place}") for part in ("upper", "work"))
        layers = f"lowerdir={place},upperdir={upper},workdir={work}"
        reader.caller.mount(place, "-t", "overlay", "-o", layers, "overlay")
    reader.caller.program("~/bin/podman", PODMAN.format(program=shutil.which("podman")))
    reader.files({"~/registries.conf": REGISTRIES})
    reader.do("podman import build/kubernetes/base.tar docker.io/library/debian:12-slim")


def with_a_registry(reader, node):
    storage = {"filesystem": {"rootdirectory": str(reader.caller.path("~/registry"))}}
    config = {"version": 0.1, "storage": storage, "http": {"addr": REGISTRY}}
    reader.files({"~/registry.json": json.dumps(config)})
    reader.do(f"{shutil.which('docker-registry')} serve ~/registry.json &>~/registry.log &")
    hosts = f"/etc/containerd/certs.d/{REGISTRY}/hosts.toml"
    assert (
        node.shell(f"echo 'server = \"http://{REGISTRY}\"' | install -D /dev/stdin {hosts}") == ""
    )


def evaluate(reader, key, code):
    """Through the address of a replica, since an upgrade ends the forwarding of a port."""
    address = reader.do("kubectl -n holdfast get pod holdfast-0 -ojsonpath={.status.podIP}").strip()
    request = "-H", f"Authorization: Bearer {key}", "-d", json.dumps({"code": code})
    return json.loads(run("curl", "-s", "--noproxy", "*", *request, f"{address}:7460/v1/eval"))


def upgrade(reader, values, *options):
    path = reader.caller.write("~/values.yaml", values)
    chart = "holdfast deploy/helm/holdfast -n holdfast"
    reader.do(f"helm upgrade {chart} -f {path} {' '.join(options)}")
    reader.do("kubectl -n holdfast rollout status statefulset/holdfast")


def start_the_service(reader, release):
    reader.read_up_to("helm install")
    # The tests run no controller that would make it.
    release.plane.create(manifest("ServiceAccount", {"name": "default", "namespace": "holdfast"}))
    assert '"value":"42"' in reader.do(reader.take("/v1/eval").text).replace(" ", "")
    key = release.secret()["key-default"]
    assert evaluate(reader, key, "import pandas; pandas.Series([6, 7]).prod()")["value"] == "42"


def name_tenants(reader, release):
    values = reader.take("tenants:").text
    upgrade(reader, values)
    token = evaluate(reader, release.secret()["key-agents"], "import os; os.environ['API_TOKEN']")
    assert token["value"].startswith("'holdfast")
    return values


def ask_the_doctor(reader, release):
    logs = reader.take("logs doctor")
    wait_for(lambda: "vm-guest" in release.kubectl("logs", "doctor", code=None), "doctor", pause=3)
    assert "vm-guest" in reader.do(logs.text)
    assert "NotFound" in release.kubectl("get", "pod", "doctor", code=1)


def bring_own_keys(reader, release, values):
    drawn = release.secret()["key-agents"]
    reader.do(reader.take("create secret").text)
    agents_alone = yaml.safe_load(values) | {"secret": {"existing": "holdfast-keys"}}
    agents_alone["tenants"] = {"agents": {}}
    upgrade(reader, json.dumps(agents_alone), "--set=replicas=1")
    own = release.secret("holdfast-keys")["key-agents"].strip()
    assert evaluate(reader, own, "6 * 7")["value"] == "42"
    assert evaluate(reader, drawn, "6 * 7")["status"] == 401


def size_a_large_cluster(reader, plane):
    """No node has room for these replicas, so they are only admitted."""
    release = plane.add_namespace("large", "privileged")
    release.apply(**yaml.safe_load(reader.take("replicas:").text))
    wait_for(lambda: release.kubectl("get", "pods", "-oname"), "a pod", pause=1)
    assert release.get("statefulset")["spec"]["replicas"] == 110
    capacity = yaml.safe_load(release.get("configmap")["data"]["server.yaml"])["capacity"]
    assert capacity["sandboxes"] == 1000 and capacity["memory_mb"] >= 1000 * 512
    assert capacity["storage_mb"] >= 1000 * 256
    release.uninstall()


def test_the_examples_do_what_the_page_says(plane, node, reader):
    release = Release(plane, "holdfast")
    with_podman(reader)
    with_a_registry(reader, node)
    start_the_service(reader, release)
    values = name_tenants(reader, release)
    ask_the_doctor(reader, release)
    assert reader.take("cgroup_writable").text in node.shell("cat build/kubernetes/run/*.toml")
    bring_own_keys(reader, release, values)
    release.uninstall()
    size_a_large_cluster(reader, plane)
    reader.read_on()
