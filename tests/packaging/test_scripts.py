"""What the scripts do about missing packages. No package manager really runs."""

import pytest
from imitation import HOME, ROOT, output_of

BUILD = "/run/tour/scripts/build"
LACKING = """\
build  libjansson-dev  library absent
build  ninja-build     program absent
build  scdoc           program absent
build  gcc             program sh
"""
NEED = "bash -c '. /run/tour/scripts/common.sh; need build'"


@pytest.fixture
def lacking(machine):
    machine.path("/run/tour/scripts/packages").write_text(LACKING)
    machine.add_program("/usr/bin/apt-get", '#!/bin/sh\necho "$(id -u) $*" >>/tmp/apt.log\n')
    machine.as_root("rm -f /usr/bin/sudo /etc/os-release")
    machine.path("/etc/os-release").write_text("ID=ubuntu\nID_LIKE=debian\n")
    return machine


def test_a_user_with_sudo_gets_the_packages(lacking):
    lacking.add_sudo()
    lacking.as_user(NEED)
    update, install = lacking.lines("/tmp/apt.log")
    assert update.startswith("0 ") and update.endswith(" update")
    assert install.startswith("0 ") and install.endswith(" libjansson-dev ninja-build scdoc")


@pytest.mark.parametrize("sudo", ["absent", "refusing"])
def test_a_user_without_sudo_is_told_what_to_ask_for(lacking, sudo):
    if sudo == "refusing":
        lacking.add_program("/usr/local/bin/sudo", "#!/bin/sh\nexit 1\n")
    assert "apt-get install libjansson-dev ninja-build scdoc\n" in lacking.as_user(BUILD, code=1)
    assert lacking.lines("/tmp/apt.log") == []


@pytest.mark.parametrize(
    ("release", "advice"),
    [
        ("ID=fedora", "dnf install jansson-devel ninja-build scdoc"),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"', "dnf install jansson-devel ninja-build scdoc"),
        ("ID=arch", "pacman -S --needed jansson ninja scdoc"),
        ("ID=manjaro\nID_LIKE=arch", "pacman -S --needed jansson ninja scdoc"),
        (
            'ID="opensuse-leap"\nID_LIKE="suse opensuse"',
            "zypper install libjansson-devel ninja scdoc",
        ),
        ("ID=alpine", "Alpine has musl"),
        ("ID=other", "what Debian calls: libjansson-dev ninja-build scdoc"),
    ],
)
def test_other_distributions_are_told_their_own_names(lacking, release, advice):
    lacking.path("/etc/os-release").write_text(release + "\n")
    lacking.add_sudo()
    assert lacking.as_user(BUILD, code=1).endswith(advice + "\n")
    assert lacking.lines("/tmp/apt.log") == lacking.lines(f"{HOME}/sudo.log") == []


def rows(name):
    lines = (ROOT / "scripts" / name).read_text().splitlines()
    return [line.split() for line in lines if line and not line.startswith("#")]


def test_every_library_of_the_build_has_its_other_names():
    assert all(len(row) == 4 for row in rows("package-names"))
    libraries = {row[1] for row in rows("packages") if row[0] == "build" and "-dev" in row[1]}
    assert libraries <= {row[0] for row in rows("package-names")}


@pytest.mark.parametrize("words", ["", "--prefix", "--prefix=", "--remove", "/usr"])
def test_install_wants_a_prefix(words):
    assert "--prefix" in output_of(ROOT / "scripts/install", *words.split(), code=1)


def test_nothing_is_removed_from_where_holdfast_is_not(tmp_path):
    said = output_of(ROOT / "scripts/install", "--remove", "--prefix", tmp_path, code=1)
    assert "not installed" in said
