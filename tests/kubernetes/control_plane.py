"""A real kube-apiserver with etcd, and kubectl and helm pointed at it and at nothing else."""

import base64
import json
import secrets
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "build/tools/kubernetes/bin"
CHART = ROOT / "deploy/helm/holdfast"
# All addresses are from the ranges for documentation, in the tests' own network namespace.
ADDRESS = "192.0.2.1"
SERVICES = "203.0.113.0/24"
IMAGE = {"repository": "images.test/holdfast", "pullPolicy": "Never"}
PATIENCE = 120


def wait_for(condition, what, seconds=PATIENCE, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)
    return value


def run(*command, code=0, **options):
    """Returns stdout, and stderr too unless it must succeed. With a code of None, any will do."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE, **options)
    assert code in (None, done.returncode), done.stdout + done.stderr
    return done.stdout if code == 0 else done.stdout + done.stderr


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.environment = {"HOME": str(folder), "KUBECONFIG": str(self.kubeconfig)}
        self.processes = []

    def spawn(self, program, *arguments, env=None):
        with (self.folder / f"{Path(program).name}.log").open("w") as log:
            self.processes.append(
                subprocess.Popen(
                    [TOOLS / program, *arguments],
                    cwd=self.folder,
                    env=env or self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            )

    def write_credentials(self):
        token = secrets.token_hex()
        (self.folder / "tokens").write_text(f"{token},tester,1,system:masters\n")
        run("openssl", "ecparam", "-genkey", "-name", "P-256", "-out", self.folder / "accounts.key")
        cluster = {"server": f"https://{ADDRESS}:6443", "certificate-authority": "apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def start(self):
        run("ip", "link", "set", "lo", "up")
        run("ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")
        self.write_credentials()
        self.spawn("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        self.spawn(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--cert-dir=.",
            f"--advertise-address={ADDRESS}",
            f"--service-cluster-ip-range={SERVICES}",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://accounts.test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--kubelet-preferred-address-types=InternalIP",
        )
        wait_for(self.is_ready, "the API server", pause=0.5)

    def is_ready(self):
        for process in self.processes:
            name = Path(process.args[0]).name
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-4000:]
        return self.kubectl("get", "--raw=/readyz", code=None) == "ok"

    def close(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()

    def kubectl(self, *arguments, **options):
        return run(TOOLS / "kubectl", *arguments, env=self.environment, **options)

    def helm(self, *arguments, **options):
        return run(TOOLS / "helm", *arguments, env=self.environment, **options)

    def create(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "-f-", input=json.dumps(listed))

    def add_namespace(self, name, level):
        """Pod Security enforces that level in it. Returns the place for a release."""
        labels = {"pod-security.kubernetes.io/enforce": level}
        self.create(
            manifest("Namespace", {"name": name, "labels": labels}),
            manifest("ServiceAccount", {"name": "default", "namespace": name}),
        )
        return Release(self, name)


def manifest(kind, metadata, version="v1", **members):
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **members}


class Release:
    """The release `holdfast` of one namespace."""

    def __init__(self, plane, namespace):
        self.plane = plane
        self.namespace = namespace

    def helm(self, command, values, code=0):
        words = *command.split(), "holdfast", CHART, "-n", self.namespace, "-f-"
        return self.plane.helm(*words, input=json.dumps({"image": IMAGE, **values}), code=code)

    def apply(self, **values):
        """Installs or upgrades it, and returns the notes."""
        return self.helm("upgrade --install", values)

    def uninstall(self):
        self.plane.helm("uninstall", "holdfast", "-n", self.namespace, "--ignore-not-found")

    def kubectl(self, *arguments, **options):
        return self.plane.kubectl("-n", self.namespace, *arguments, **options)

    def get(self, kind, name="holdfast"):
        return json.loads(self.kubectl("get", kind, name, "-ojson"))

    def secret(self, name="holdfast"):
        data = self.get("secret", name)["data"]
        return {entry: base64.b64decode(text).decode() for entry, text in data.items()}
