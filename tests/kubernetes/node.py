"""A node: a kubelet and containerd in the emulated guest, since they change a kernel's settings."""

import json
import os
import shutil
import socket
import subprocess

from control_plane import ADDRESS, ROOT, manifest, run, wait_for
from doc_examples import examples_of
from name_server import NameServer

NODE = "192.0.2.2"
PODS = "198.51.100.0/24"
SHELL_PORT = 2222
# The guest sees the repository, and nothing else that can be written here.
SHARED = ROOT / "build/kubernetes/run"
VOLUME_COUNT = 4
PATIENCE = 600


class Endpoints:
    """What CoreDNS says of a headless Service: the addresses that the API calls ready."""

    def __init__(self, plane):
        self.plane = plane

    def get(self, name, default):
        if name == "site.test":
            return [ADDRESS]
        service, _, rest = name.partition(".")
        namespace, _, domain = rest.partition(".")
        if domain != "svc.cluster.local":
            return []
        path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        query = f"?labelSelector=kubernetes.io/service-name={service}"
        slices = json.loads(self.plane.kubectl("get", "--raw", path + query))["items"]
        endpoints = [each for part in slices for each in part["endpoints"] or []]
        return [each["addresses"][0] for each in endpoints if each["conditions"]["ready"]]


def make_pause_image(folder):
    """What holds a pod's namespaces."""
    image = f"{folder}/pause:1"
    run("umoci", "init", "--layout", folder / "pause")
    run("umoci", "new", "--image", image)
    run("umoci", "insert", "--image", image, "/bin/busybox", "/sleep")
    run("umoci", "config", "--image", image, "--config.entrypoint=/sleep", "--config.cmd=1d")
    run("tar", "-C", folder / "pause", "-cf", SHARED / "pause.tar", ".")


def configure_containerd():
    (handler,) = (each.text for each in examples_of("kubernetes.md") if each.language == "toml")
    usual = (ROOT / "tests/kubernetes/node/containerd.toml").read_text()
    (SHARED / "containerd.toml").write_text(f"{usual}\n{handler}")


def volume(number):
    """A local one, to which the kubelet applies fsGroup as it does to a disk."""
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["guest"]}
    spec = {
        "capacity": {"storage": "20Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": f"/srv/volumes/{number}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    return manifest("PersistentVolume", {"name": f"volume-{number}"}, spec=spec)


class Node:
    def __init__(self, plane):
        self.plane = plane
        self.names = None
        self.guest = None

    def start_controllers(self):
        common = f"--kubeconfig={self.plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"
        self.plane.spawn("kube-scheduler", *common)
        wanted = (
            "statefulset,endpointslice,persistentvolume-binder,pvc-protection,pv-protection,"
            "garbagecollector,namespace,disruption,nodelifecycle"
        )
        self.plane.spawn(
            "kube-controller-manager",
            *common,
            f"--controllers={wanted}",
            "--node-monitor-grace-period=10m",
        )

    def boot(self):
        shutil.rmtree(SHARED, ignore_errors=True)
        SHARED.mkdir()
        for name in ("kubeconfig", "apiserver.crt"):
            shutil.copy(self.plane.folder / name, SHARED)
        make_pause_image(self.plane.folder)
        configure_containerd()
        run("ip", "tuntap", "add", "node", "mode", "tap")
        run("ip", "link", "set", "node", "up")
        run("ip", "route", "add", NODE, "dev", "node", "src", ADDRESS)
        run("ip", "route", "add", PODS, "via", NODE, "src", ADDRESS)
        settings = {"GUEST_TAP": "node", "GUEST_MEMORY": "6G", "GUEST_TIMEOUT": "7200"}
        command = "--", "tests/kubernetes/node/start", str(VOLUME_COUNT)
        env = os.environ | settings | {"GUEST_PREPARED": "1", "GUEST_CPU_FLAGS": "+svm,+npt"}
        with (self.plane.folder / "guest.log").open("w") as log:
            self.guest = subprocess.Popen(
                [ROOT / "scripts/guest", *command], env=env, stdout=log, stderr=subprocess.STDOUT
            )

    def start(self):
        self.boot()
        self.start_controllers()
        self.names = NameServer(None, ADDRESS)
        self.names.records = Endpoints(self.plane)
        self.plane.create(
            *map(volume, range(VOLUME_COUNT)),
            manifest("RuntimeClass", {"name": "cgroups"}, "node.k8s.io/v1", handler="cgroups"),
        )
        wait_for(self.is_ready, "the node", PATIENCE, pause=3)

    def is_ready(self):
        assert self.guest.poll() is None, (self.plane.folder / "guest.log").read_text()[-4000:]
        return " Ready " in self.plane.kubectl("get", "nodes")

    def shell(self, script):
        """What it prints, as root on the node."""
        with socket.create_connection((NODE, SHELL_PORT), PATIENCE) as connection:
            connection.sendall(f"exec 2>&1\n{script}\nexit\n".encode())
            return connection.makefile().read()

    def close(self):
        if self.names:
            self.names.close()
        if self.guest:
            self.guest.terminate()
            self.guest.wait()
