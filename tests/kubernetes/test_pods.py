"""The chart's pods under a real kubelet. No kube-proxy runs, so clients call the pods directly."""

import base64
import http.client
import http.server
import json
import threading

import pytest
from control_plane import ADDRESS, wait_for
from node import PATIENCE
from serving import Client

# The guest has one slow core.
SMALL = {
    "replicas": 1,
    "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "4Gi"}},
    "probes": {"timeoutSeconds": 30, "startupSeconds": PATIENCE},
    "defaults": {"pool": {"plain": 0, "python": 0}},
    "state": {"persistent": False},
    "drainSeconds": 0,
}
VM = {"isolation": "vm", "vm": {"device": "devices.test/kvm"}}
# What docs/kubernetes.md says that a seccomp profile needs beside containerd's own.
CALLS = (
    "clone clone3 fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_tree "
    "pidfd_getfd pivot_root sethostname setns umount2 unshare"
)


@pytest.fixture
def install(plane, node):
    """Installs the chart in a namespace of its own, and takes it away after the test."""
    releases = []

    def install(level="privileged", **values):
        releases.append(
            plane.add_namespace(f"test-{len(plane.kubectl('get', 'ns').splitlines())}", level)
        )
        releases[-1].apply(**SMALL | values)
        return releases[-1]

    yield install
    for release in releases:
        release.uninstall()


def outcome_of(release, name):
    """The pod once it is ready, or once its container has ended."""

    def has_settled():
        pod = json.loads(
            release.kubectl("get", "pod", name, "-ojson", "--ignore-not-found") or "{}"
        )
        (status,) = pod.get("status", {}).get("containerStatuses", [{"state": {}, "lastState": {}}])
        ending = status["state"].get("terminated") or status["lastState"].get("terminated")
        return (status.get("ready") or ending) and (pod, ending)

    try:
        return wait_for(has_settled, name, PATIENCE, pause=2)
    except AssertionError as error:
        error.add_note(release.kubectl("describe", "pod", name, code=None))
        raise


def refusal_of(release):
    """What `kubectl describe` shows of a replica that does not start."""
    pod, ending = outcome_of(release, "holdfast-0")
    assert ending and ending["exitCode"] == 125, pod["status"]
    assert '"listening"' not in ending["message"]
    return ending["message"].splitlines()[-1]


class Pod(Client):
    """A replica that is ready, and the tenant `default` as its client."""

    def __init__(self, release, number=0):
        super().__init__(self, release.secret()["key-default"])
        self.release = release
        self.name = f"holdfast-{number}"
        pod, ending = outcome_of(release, self.name)
        assert not ending, ending
        self.status = pod["status"]

    def connect(self):
        return http.client.HTTPConnection(self.status["podIP"], 7460, timeout=PATIENCE)

    def inside(self, *command):
        return self.release.kubectl("exec", self.name, "--", *command)

    def check_work(self, isolation):
        """Returns how a task's limits were enforced."""
        assert self.eval("6 * 7", language="javascript")["value"] == "42"
        result = self.eval("6 * 7")
        assert (result["value"], result["isolation"]) == ("42", isolation)
        sandbox = self.create()
        self.prints(sandbox, "mkdir ~/a; echo kept > ~/a/file")
        fork = self.result(f"/v1/sandboxes/{sandbox}/fork", {}, 201)["id"]
        assert self.prints(fork, "cd; mv a b; cat b/file") == "kept"
        hog = "python3 -c 'import time; a = b\"x\" * (200 << 20); time.sleep(30)'"
        assert self.run(hog, policy={"resources": {"memory_mb": 64}})["status"] == "memory_limit"
        assert self.key in self.inside("cat", "/run/holdfast/secrets/key-default")
        assert self.run("cat /run/holdfast/*/* /proc/*/root/run/holdfast/*/*")["stdout"] == ""
        return result["enforced"]


def doctor_beside(release):
    """As docs/kubernetes.md has it, for a pod that does not start."""
    words = (
        "debug holdfast-0 --copy-to=doctor --same-node --profile=baseline --share-processes=false"
    )
    release.kubectl(*words.split(), "--container=holdfast", "--", "holdfast", "doctor")
    wait_for(lambda: "vm-guest" in release.kubectl("logs", "doctor", code=None), "doctor", pause=3)
    said = release.kubectl("logs", "doctor")
    release.kubectl("delete", "pod", "doctor", "--wait=false")
    return said


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()


def test_container_isolation_with_the_charts_own_context(install):
    policy = {"network": {"allow": ["site.test:8000"], "private": [ADDRESS]}}
    pod = Pod(install(defaults={"policy": policy}))
    assert pod.check_work("container")["memory"] == "sampled"
    assert pod.metric("pool_template") == 1
    assert " passed, 0 failed" in pod.inside("holdfast", "verify")
    with http.server.HTTPServer((ADDRESS, 8000), Site) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        assert pod.run("curl -sw '%{http_code}' http://site.test:8000")["stdout"] == "204"

    # The server is the first process, and so the parent of this orphan.
    orphan = pod.inside("sh", "-c", "sleep 1 >/dev/null 2>&1 & echo $!").strip()
    wait_for(lambda: orphan not in pod.inside("ls", "/proc").split(), "the orphan's end", pause=2)

    new = Client(pod, "e2b_" + "1" * 40)
    patch = {"data": {"key-default": base64.b64encode(new.key.encode()).decode()}}
    pod.release.kubectl("patch", "secret", "holdfast", "-p", json.dumps(patch))
    wait_for(lambda: new.get("/v1/policy").status == 200, "the new key", PATIENCE, pause=3)
    assert pod.get("/v1/policy").status == 401


def test_two_replicas_share_their_sandboxes_and_one_drains_and_comes_back(install):
    release = install(replicas=2, state={"persistent": True}, drainSeconds=45)
    first, second = Pod(release, 0), Pod(release, 1)
    sandbox = first.create()
    place = f"/v1/sandboxes/{sandbox}"
    wait_for(lambda: second.get(place).status == 200, "the replicas to meet", pause=2)
    second.prints(sandbox, "echo kept > ~/file; chmod 600 ~/file")
    look = "cat ~/file; stat -c %a ~/file"
    assert first.prints(sandbox, look) == "kept\n600"

    owner, other = (first, second) if sandbox.endswith("000") else (second, first)
    release.kubectl("delete", "pod", owner.name, "--wait=false")
    wait_for(lambda: owner.get("/readyz").status == 503, "the draining", pause=1)
    assert other.prints(sandbox, look) == "kept\n600"
    assert other.run("echo new")["stdout"] == "new\n"

    def has_come_back():
        reply = other.post(f"{place}/exec", {"command": ["sh", "-c", look]})
        return reply.status == 200 and reply.json["stdout"] == "kept\n600\n"

    started = owner.status["startTime"]
    wait_for(
        lambda: (
            started
            not in release.kubectl(
                "get", "pod", owner.name, "-ojsonpath={.status.startTime}", code=None
            )
        ),
        "the new pod",
        pause=3,
    )
    wait_for(has_come_back, "the sandbox on its volume", PATIENCE, pause=3)


@pytest.mark.parametrize(
    ("security", "fix"),
    [
        (
            {"seccompProfile": {"type": "RuntimeDefault"}},
            "securityContext.seccompProfile.type: Unconfined.",
        ),
        (
            {"appArmorProfile": {"type": "RuntimeDefault"}},
            "securityContext.appArmorProfile.type: Unconfined.",
        ),
        ({"procMount": "Default"}, "the container's securityContext.procMount: Unmasked."),
        (
            {"procMount": "Default", "hostUsers": True},
            "the container's securityContext.procMount: Unmasked and hostUsers: false.",
        ),
    ],
    ids=["seccomp", "apparmor", "proc", "users"],
)
def test_each_field_of_that_context_is_needed_and_is_named(install, security, fix):
    assert f"in the pod's spec, set {fix}" in refusal_of(install(security=security))


def test_process_isolation_under_the_restricted_level_and_a_profile_from_there(install, node):
    pod = Pod(install("restricted", isolation="process"))
    assert pod.check_work("process")["files"] == "landlock"
    said = pod.release.kubectl("exec", pod.name, "--", "holdfast", "doctor", code=1)
    for field in ("seccompProfile", "appArmorProfile", "procMount", "hostUsers"):
        assert field in said

    container = pod.status["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    spec = node.shell(f"cat /run/containerd/*/k8s.io/{container}/config.json")
    profile = json.loads(spec)["linux"]["seccomp"]
    rules = [rule for rule in profile["syscalls"] if rule["names"] not in (["clone"], ["clone3"])]
    profile["syscalls"] = [*rules, {"names": CALLS.split(), "action": "SCMP_ACT_ALLOW"}]
    node.shell(
        f"install -D /dev/stdin /var/lib/kubelet/seccomp/own <<'END'\n{json.dumps(profile)}\nEND"
    )
    own = {"seccompProfile": {"type": "Localhost", "localhostProfile": "own"}}
    confined = Pod(install(security=own, defaults={}))
    confined.check_work("container")
    assert confined.metric("pool_template") == 1


def test_a_runtime_class_gives_each_sandbox_a_cgroup(install):
    strict = {"server": {"sampled_memory": "forbid"}}
    without = install(**strict)
    assert "there is no cgroup" in refusal_of(without)
    assert "set runtimeClassName" in doctor_beside(without)
    enforced = Pod(install(**strict, runtimeClassName="cgroups")).check_work("container")
    assert enforced["memory"] == enforced["processes"] == enforced["cpu"] == "cgroup"


def test_a_pod_holds_as_many_idle_sandboxes_as_its_memory_admits(install):
    """With -s it prints the figures of docs/performance.md."""
    resources = {"requests": SMALL["resources"]["requests"], "limits": {"memory": "1Gi"}}
    defaults = SMALL["defaults"] | {"policy": {"resources": {"memory_mb": 16}}}
    pod = Pod(install(resources=resources, defaults=defaults, runtimeClassName="cgroups"))

    def usage_after(count):
        for _ in range(count):
            assert pod.prints(pod.create(), "echo idle") == "idle"
        files = "/sys/fs/cgroup/memory.current", "/sys/fs/cgroup/pids.current"
        return map(int, pod.inside("cat", *files).split())

    (memory, tasks), (more_memory, more_tasks) = usage_after(2), usage_after(30)
    each = (more_memory - memory) / 30 / 2**20
    print(f"each idle sandbox: {each:.2f} MiB, {(more_tasks - tasks) / 30:.1f} processes")
    assert each < 16 and pod.post("/v1/sandboxes", {}).status == 429


def test_a_part_of_a_core_without_a_cgroup_stops_the_start(install):
    assert "cgroup" in refusal_of(install(defaults={"policy": {"resources": {"cpu": 0.5}}}))


def test_vm_isolation_with_a_device_plugin(install, node):
    """KVM runs on the AMD-V that QEMU emulates."""
    forbidding = {"policy": {"vm": {"emulation": "forbid"}}}
    without = install(isolation="vm", vm={"emulation": "allow"}, defaults=forbidding)
    assert "ask a device plugin for /dev/kvm" in refusal_of(without)
    without.uninstall()
    node.shell("chmod 660 /dev/kvm")
    denied = install(**VM)
    assert "the mode 0666" in refusal_of(denied)
    denied.uninstall()  # Or it would boot a guest too, on the one core.
    node.shell("chmod 666 /dev/kvm")
    result = Pod(install(**VM)).run("uname -r")
    assert (result["status"], result["enforced"]["vm"]) == ("completed", "kvm"), result
    assert "cloud" in result["stdout"] and "cloud" not in node.shell("uname -r")
