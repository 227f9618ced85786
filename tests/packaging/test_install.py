"""A user's scripts, in a clone of the last commit. This is also the build with clang."""

from doc_examples import examples_of
from imitation import HOME

# The warnings are those of any build. No optimisation only saves time.
IN_THE_CLONE = "cd clone; umask 077; export CC=clang CFLAGS='-O0 -g0 -U_FORTIFY_SOURCE'"
ONLY_THE_MIRROR = """
    cp -r /run/source/build/apt-mirror /run/mirror
    rm -rf /etc/apt/sources.list.d /var/lib/apt/lists/*
    echo 'deb [trusted=yes] copy:/run/mirror ./' >/etc/apt/sources.list
    echo 'APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/yes
    apt-get update
"""


def follow_the_page_on_installing(machine):
    machine.as_root(f"{ONLY_THE_MIRROR}\ndpkg --remove --force-depends lz4")
    machine.add_apparmor(4)
    for example in examples_of("install.md"):
        machine.as_user(f"PATH=~/.local/bin:$PATH; {example.text}")
    machine.as_user("test -f .local/state/holdfast/vm/kernel/vmlinux")  # That takes lz4.
    (loaded,) = machine.lines("/run/parser.log")
    assert f'"{HOME}/.local/bin/holdfast"' in machine.as_user(f"cat {loaded.split()[-1]}")


def test_a_user_installs_from_a_clone_and_removes_it_again(machine):
    machine.as_root(f"""
        git config --global safe.directory '*'
        git clone --quiet /run/source {HOME}/clone
        chown -R tester: {HOME}/clone
    """)
    machine.add_sudo()
    machine.as_user(f"{IN_THE_CLONE}; {examples_of('README.md')[0].text}")
    assert machine.as_user("clone/scripts/deb").startswith("Built ")
    owners = machine.as_user("dpkg-deb --contents clone/build/*.deb | cut -d ' ' -f 2 | sort -u")
    assert owners == "root/root\n"
    assert machine.lines(f"{HOME}/sudo.log") == []
    machine.as_user(f"{IN_THE_CLONE}; scripts/install --prefix=/usr/local")
    as_root = {line.split()[0] for line in machine.lines(f"{HOME}/sudo.log")}
    assert as_root == {"install", "ln", "/sbin/ldconfig"}
    assert machine.as_root("cd /run/upper; find usr/local ! -uid 0 -o ! -perm -o=r") == ""
    assert machine.as_user("find clone ! -user tester") == ""
    assert "clang version" in machine.as_user("readelf -p .comment /usr/local/bin/holdfast")
    machine.as_user("rm -rf clone")

    machine.check_demo("/usr/local/bin/holdfast")
    machine.check_library()
    assert machine.as_user("cd /tmp; ~/.local/bin/holdfast run -q -- echo hello") == "hello\n"
    assert machine.as_user("tar -cC /etc passwd | holdfast image import - a").startswith(
        "a@sha256:"
    )
    assert "resources.memory_mb" in machine.as_user("man holdfast-policy")
    follow_the_page_on_installing(machine)
    machine.as_user("sudo /usr/local/libexec/holdfast/holdfast-apparmor install")
    assert '"/usr/local/bin/holdfast"' in machine.as_user("cat /etc/apparmor.d/holdfast-*")

    for prefix in ("/usr/local", "~/.local"):
        machine.as_user(f"/run/tour/scripts/install --prefix={prefix} --remove")
    assert machine.written_files("usr/local", "etc/apparmor.d") == {"usr/local/bin/sudo"}
    assert machine.as_user("find .local -path .local/state -prune -o ! -type d -print") == ""
