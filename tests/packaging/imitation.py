"""This machine as a test may change it: the same files, under overlays that vanish afterwards."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PATIENCE = 600
USER_ID = 61234
HOME = "/home/tester"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# It starts in the repository, which /home or /var may be about to cover. With /run, the network
# and AppArmor's interface out of reach, no package's script can affect the real machine.
SET_UP = f"""
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/source
mount --no-canonicalize --bind -o ro . /run/source
for folder in usr etc var; do
    mkdir -p /run/upper/$folder /run/work/$folder
    mount -t overlay overlay /$folder \\
        -o lowerdir=/$folder,upperdir=/run/upper/$folder,workdir=/run/work/$folder
done
mount -t tmpfs -o mode=755 tmpfs /home
mount -t tmpfs tmpfs /tmp
[ ! -d /sys/kernel/security ] || mount -t tmpfs -o mode=755 tmpfs /sys/kernel/security
rm -rf /etc/apparmor.d /usr/sbin/apparmor_parser /var/lib/man-db/auto-update
ip link set lo up
echo tester:x:{USER_ID}:{USER_ID}::{HOME}:/bin/sh >>/etc/passwd
echo tester:x:{USER_ID}: >>/etc/group
mkdir {HOME} /run/tour
chown tester: {HOME}
cp -r /run/source/scripts /run/source/examples /run/tour
chmod -R a+rX /run/tour
echo ready
read -r _
"""

# Like the real one, it keeps little of the environment.
SUDO = f"""#!/bin/sh
echo "$*" >>{HOME}/sudo.log
exec /run/setpriv --reuid 0 --regid 0 --clear-groups env -i PATH={PATH} "$@"
"""

# Reads profiles as the given version of AppArmor would, and notes what it is asked to load.
PARSER = """#!/bin/sh
case $1 in
--skip-kernel-load) [ {version} -ge 4 ] || ! grep -q userns ;;
*) echo "$*" >>/run/parser.log ;;
esac
"""


def output_of(*command, code=0, **options):
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT} | options
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=PATIENCE, **options)
    assert done.returncode == code, done.stdout
    return done.stdout


def package():
    version = output_of(BUILD / "holdfast", "--version").split()[1]
    return BUILD / f"holdfast_{version}_{output_of('dpkg', '--print-architecture').strip()}.deb"


class Machine:
    """The repository is at /run/source. It lasts as long as its holder's stdin is open."""

    def __init__(self):
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "--net", "--propagation", "private", "sh", "-ec", SET_UP],
            cwd=ROOT,
            env={"PATH": PATH},
            umask=0o022,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n"

    def close(self):
        self.holder.communicate(timeout=PATIENCE)

    def enter(self, words, home, code):
        enter = ["nsenter", "--target", str(self.holder.pid), "--mount", "--net"]
        environment = {"PATH": PATH, "HOME": home, "LANG": "C.UTF-8"}
        return output_of(*enter, *words, code=code, env=environment, umask=0o022)

    def as_root(self, script, code=0):
        return self.enter(["bash", "-ec", script], "/home", code)

    def as_user(self, script, code=0):
        drop = f"setpriv --reuid {USER_ID} --regid {USER_ID} --clear-groups".split()
        return self.enter([*drop, "bash", "-ec", f"cd; {script}"], HOME, code)

    def path(self, inside):
        """For files that no absolute link leads to: such a link would lead to the real machine."""
        return Path(f"/proc/{self.holder.pid}/root{inside}")

    def add_program(self, inside, text):
        self.path(inside).write_text(text)
        self.path(inside).chmod(0o755)

    def add_sudo(self):
        self.as_root("install -m 4750 -g tester /usr/bin/setpriv /run/setpriv")
        self.add_program("/usr/local/bin/sudo", SUDO)

    def add_apparmor(self, version):
        self.as_root("mkdir -p /etc/apparmor.d /sys/kernel/security/apparmor")
        self.add_program("/usr/sbin/apparmor_parser", PARSER.format(version=version))

    def lines(self, inside):
        return self.path(inside).read_text().splitlines() if self.path(inside).exists() else []

    def written_files(self, *folders):
        return set(self.as_root(f"cd /run/upper; find {' '.join(folders)} -type f,l").split())

    def check_library(self):
        """The C example builds with what is installed, and finds the library and the program."""
        script = """
            cc -o example /run/tour/examples/library.c $(pkg-config --cflags --libs holdfast)
            ./example
        """
        assert self.as_user(script).endswith("completed: 42\n")

    def check_demo(self, program):
        for account in (self.as_root, self.as_user):
            assert "as expected" in account(f"HOLDFAST={program} /run/tour/scripts/demo")
