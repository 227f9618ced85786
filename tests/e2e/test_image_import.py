"""`holdfast image import`. tests/unit/test_image_layers.c has the finer points of layers."""

import bz2
import contextlib
import json
import lzma
import os
import signal
import stat
import subprocess
import tarfile

import pytest
from harness import CANARY, guest, needs_root
from images import (
    ARCHITECTURE,
    MTIME,
    Layout,
    config_of,
    contents,
    digest_of,
    entry,
    file,
    folder,
    gzipped,
    hard_link,
    image_command,
    image_refusal,
    import_archive,
    import_layers,
    is_sanitized,
    link,
    listed,
    root_of,
    stored,
    tar,
    walk,
)
from machine import Process, wait_until

BASE = tar(folder("etc"), file("etc/release", "one"))
TOP = tar(file("etc/extra", "two"))
BOTH = {"etc/release": "one", "etc/extra": "two"}


def zstd(data, *flags):
    return subprocess.run(["zstd", *flags], input=data, capture_output=True, check=True).stdout


def refusal_of(caller, archive, *flags, name="bad"):
    return image_refusal(caller, "import", "-", name, *flags, feed=archive)


def start_import(caller, *flags):
    """An import that has read a part of its archive, and waits for the rest."""
    job = caller.spawn(caller.binary, "image", "import", "-", "slow", *flags)
    job.process.stdin.write(BASE[:100])
    job.process.stdin.flush()
    wait_until(lambda: list(caller.state.glob("scratch/*")), "the import to begin")
    return job


class TestForms:
    def test_a_root_tarball_has_one_digest_however_it_is_compressed(self, caller):
        caller.write("root.tar", BASE)
        said = caller.holdfast("image", "import", "root.tar", "plain:1")
        digest = listed(caller)["plain:1"]
        assert (said.out, said.err) == (f"plain:1@{digest}\n", "")
        two_members = gzipped(BASE[:700]) + gzipped(BASE[700:])
        for packed in (two_members, zstd(BASE), lzma.compress(BASE, preset=0), bz2.compress(BASE)):
            image = import_archive(caller, "packed", packed)
            assert image["digest"] == digest
        assert contents(caller, image) == {"etc/release": "one"}
        assert import_archive(caller, "other", TOP)["digest"] != digest

    def test_a_layout_keeps_its_manifests_digest(self, caller):
        layout = Layout()
        manifest = layout.image(BASE, tar(), TOP, BASE, compress=zstd)
        image = image_command(caller, "import", layout.write(caller), "app")
        assert (image["name"], image["digest"]) == ("app:latest", manifest["digest"])
        assert contents(caller, image) == BOTH
        assert (
            import_archive(caller, "again", gzipped(layout.archive()))["digest"] == image["digest"]
        )
        assert len(stored(caller, "layers")) == 3

    def test_an_old_docker_save_archive(self, caller):
        layers = ["a/layer.tar", "b/layer.tar", "c/layer.tar"]
        saved = [{"Config": "c.json", "RepoTags": ["app:1"], "Layers": layers}]

        def archive(*third):
            return tar(
                file("manifest.json", json.dumps(saved)),
                file("c.json", json.dumps(config_of([BASE, TOP, BASE]))),
                file("a/layer.tar", BASE),
                file("b/layer.tar", TOP),
                *third,
            )

        outside = caller.write("~/layer.tar", BASE)
        assert "not a file of its own" in refusal_of(caller, archive(link(layers[2], outside)))
        assert "lacks c/layer.tar" in refusal_of(caller, archive())
        assert "damaged or forged" in refusal_of(caller, archive(file(layers[2], TOP)))
        image = import_archive(caller, "app", archive(link(layers[2], "../a/layer.tar")))
        assert contents(caller, image) == BOTH
        assert import_archive(caller, "app", archive(file(layers[2], BASE))) == {
            **image,
            "age_seconds": pytest.approx(0, abs=60),
        }

    def test_a_root_with_a_manifest_json_is_still_a_root(self, caller):
        image = import_archive(caller, "site", tar(file("manifest.json", "{}"), file("etc/a", "a")))
        assert contents(caller, image) == {"manifest.json": "{}", "etc/a": "a"}

    def test_one_of_several_images_is_chosen_by_name_and_platform(self, caller):
        layout = Layout()
        one = layout.image(BASE, tag="one")
        own, foreign = layout.image(TOP, tag=None), layout.image(tag=None, architecture="s390x")
        index = layout.index({"linux/s390x": foreign, f"linux/{ARCHITECTURE}": own}, tag="two")
        layout.index({"linux/s390x": foreign}, tag="far")
        archive = layout.archive()
        assert "--select. It has one, two, far" in refusal_of(caller, archive)
        assert "only for linux/s390x" in refusal_of(caller, archive, "--select=far")
        assert import_archive(caller, "app:one", archive)["digest"] == one["digest"]
        image = import_archive(caller, "app", archive, "--select=two")
        assert (image["digest"], image["index_digests"]) == (own["digest"], [index["digest"]])

    def test_what_is_no_image_is_refused_with_the_reason(self, caller):
        packed = gzipped(BASE)
        for archive, reason in [
            (b"", "is empty"),
            (b"some text\n" * 100, "is no tar"),
            (tar(file("a", "x" * 5000))[:3000], "damaged"),
            (tar(file("a", "12345"))[:516], "damaged"),
            (packed[:-20], "damaged"),
            (packed[:-8] + bytes([packed[-8] ^ 1]) + packed[-7:], "damaged"),
            (zstd(BASE)[:-5], "damaged"),
        ]:
            assert reason in refusal_of(caller, archive)
        assert "tar -C FOLDER" in image_refusal(caller, "import", ".", "bad")
        assert "No such file" in image_refusal(caller, "import", "missing", "bad")
        assert "cannot name an image" in refusal_of(caller, BASE, name="Bad")
        assert "shorter NAME" in refusal_of(caller, BASE, name=f"{'a' * 200}:{'b' * 100}")
        assert "Usage" in image_refusal(caller, "import", "-")


class TestContent:
    def test_an_image_brings_no_owner_privilege_device_or_attribute(self, caller):
        names = ("user.overlay.opaque", "trusted.overlay.redirect", "security.capability")
        attributes = {f"SCHILY.xattr.{name}": "y" for name in names}
        layer = tar(
            folder("closed", 0o2000, uid=7, gid=7, pax_headers=attributes),
            file("closed/su", "su", 0o6755, uid=0, pax_headers=attributes),
            file("closed/shadow", "secret", 0, uid=1234, gid=42),
            folder("tmp", 0o1777),
            entry("null", tarfile.CHRTYPE, devmajor=1, devminor=3),
            entry("disk", tarfile.BLKTYPE, devmajor=8),
            entry("pipe", tarfile.FIFOTYPE),
            file(".wh.nothing"),
        )
        found = dict(walk(root_of(caller, import_layers(caller, "app", layer))))
        assert {name: stat.filemode(path.lstat().st_mode) for name, path in found.items()} == {
            "closed": "drwx------",
            "closed/su": "-rwxr-xr-x",
            "closed/shadow": "-r--------",
            "tmp": "drwxrwxrwt",
        }
        for path in found.values():
            info = path.lstat()
            assert (info.st_uid, info.st_gid, info.st_mtime) == (caller.uid, caller.gid, MTIME)
            assert not set(os.listxattr(path)) & set(names)

    def test_an_archive_reaches_nothing_outside_its_tree(self, caller):
        canary = caller.write("~/outside/canary")
        outside, inside = canary.parent, str(canary.parent).lstrip("/")
        ways = tar(link("absolute", outside), link("relative", "../" * 40 + inside))
        writes = tar(
            file("absolute/canary", "changed"),
            file("relative/planted", "planted"),
            file("absolute/.wh..wh..opq"),
            file("relative/.wh.canary"),
        )
        found = contents(caller, import_layers(caller, "app", ways, writes))
        assert (found[f"{inside}/canary"], found[f"{inside}/planted"]) == ("changed", "planted")
        for entries, reason in [
            ([file("../" * 40 + f"{inside}/planted")], "'..'"),
            ([hard_link("stolen", canary)], "no file of the image"),
            ([link("way", outside), hard_link("stolen", "way/canary")], "no file of the image"),
        ]:
            assert reason in refusal_of(caller, tar(*entries))
        assert list(outside.iterdir()) == [canary]
        assert canary.read_text() == CANARY and canary.stat().st_nlink == 1

    def test_names_keep_their_bytes_and_holes_stay_holes(self, caller):
        names = ["caf\u00e9", "cafe\u0301", "latin-\udce9", "long-" * 40, "back\\slash"]
        image = import_archive(caller, "names", tar(*(file(name) for name in names)))
        assert sorted(contents(caller, image)) == sorted(names)
        caller.on_host("truncate -s 9M holes; echo end >> holes; truncate -s 20M holes")
        caller.on_host("tar -cSf holes.tar holes")
        path = root_of(caller, image_command(caller, "import", "holes.tar", "holes")) / "holes"
        assert path.read_bytes() == caller.path("holes").read_bytes()
        assert path.stat().st_blocks < 200

    def test_hostile_names_are_escaped(self, caller):
        said = refusal_of(caller, tar(file("\x1b[2J/../x")))
        assert "\x1b" not in said and "[2J" in said


class TestDigests:
    @pytest.mark.parametrize("part", ["manifest", "config", "layer"])
    def test_a_blob_that_is_not_what_its_digest_says_is_refused(self, caller, part):
        layout = Layout()
        manifest = layout.image(BASE, compress=bytes)["digest"]
        config = json.loads(layout.blobs[manifest])["config"]["digest"]
        digest = {"manifest": manifest, "config": config, "layer": digest_of(BASE)}[part]
        good = layout.blobs[digest]
        for bad, reason in [(good[:-1] + b" ", "has the digest"), (good + b" ", "has more")]:
            layout.blobs[digest] = bad
            assert reason in refusal_of(caller, layout.archive())
        layout.blobs[digest] = good
        assert import_archive(caller, "app", layout.archive())["digest"] == manifest

    def test_an_image_can_neither_poison_nor_borrow_a_shared_layer(self, caller):
        liar = Layout()
        liar.image(TOP, rootfs=config_of([BASE])["rootfs"])
        assert "the config says" in refusal_of(caller, liar.archive())
        assert contents(caller, import_layers(caller, "app", BASE)) == {"etc/release": "one"}
        assert "the config says" in refusal_of(caller, liar.archive())

    def test_a_digest_in_the_name_must_be_the_images(self, caller):
        layout = Layout()
        digest = layout.image(BASE)["digest"]
        wrong = f"app:1@{digest_of(b'')}"
        assert f"its digest is {digest}" in refusal_of(caller, layout.archive(), name=wrong)
        assert import_archive(caller, f"app:1@{digest}", layout.archive())["name"] == "app:1"


class TestLimits:
    def test_an_import_is_held_to_its_size_and_count(self, caller):
        zeros = gzipped(tar(file("zeros", bytes(3 << 20))))
        assert "larger than 2 MiB. Raise that with --max-size" in refusal_of(
            caller, zeros, "--max-size=2M"
        )
        import_archive(caller, "zeros", zeros, "--max-size=4M")
        # Layers count together, and so do the folders that a path implies.
        layout = Layout()
        layout.image(tar(*(file(f"a{n}") for n in range(9))), tar(file("b/" * 11 + "c")))
        said = refusal_of(caller, layout.archive(), "--max-files=20")
        assert "more than 20 files. Raise that with --max-files" in said
        import_archive(caller, "many", layout.archive(), "--max-files=21")
        assert "--max-size: " in refusal_of(caller, BASE, "--max-size=lots")

    def test_a_file_that_is_too_large_is_refused_unread(self, caller):
        with caller.write("~/padded.tar", bytes(1 << 20) + BASE).open("rb", buffering=0) as archive:
            words = ("import", "-", "app", "--max-size=1M")
            assert "larger than 1 MiB" in image_refusal(caller, *words, stdin=archive)
            assert archive.tell() == 0
            archive.seek(1 << 20)
            image_command(caller, *words, stdin=archive)

    @guest
    def test_unpacking_is_held_to_its_memory(self, caller):
        if is_sanitized(caller):
            pytest.skip("a sanitizer takes more memory than the limit")
        wide = zstd(BASE, "--long=26", "--no-content-size")
        assert "Raise that with --memory" in refusal_of(caller, wide, "--memory=32M")
        import_archive(caller, "wide", wide)

    def test_an_import_is_held_to_its_time(self, caller):
        job = caller.spawn(caller.binary, "image", "import", "-", "slow", "--timeout=200ms")
        job.process.wait(timeout=30)
        assert "longer than 200 ms. Raise that with --timeout" in job.finish().err

    @needs_root
    def test_the_unpacker_is_in_a_sandbox_with_no_files_or_variables(self, caller):
        """The importer is stopped as it makes a file for the plain tar, which then fills a pipe."""
        caller.write("long.zst", zstd(bytes(4 << 20)))
        stop = ("strace", "-o/dev/null", "-e", "inject=unlinkat:signal=STOP:when=2")
        words = ("image", "import", "long.zst", "long")
        job = caller.spawn(*stop, caller.binary, *words, env={"SECRET": CANARY})
        filters = int(Process(os.getpid()).status()["Seccomp_filters"]) + 2

        def having(field, value):
            with contextlib.suppress(OSError):  # strace starts with children that soon end
                return [found for found in job.descendants() if found.status()[field] == value]

        wait_until(lambda: having("Seccomp_filters", str(filters)), "the unpacker")
        (importer,) = having("Name", "holdfast-image")
        (unpacker,) = having("Seccomp_filters", str(filters))
        place = f"/proc/{unpacker.pid}"
        assert sorted(os.listdir(f"{place}/root")) == ["dev", "proc"]
        for kind in ("user", "net", "pid", "mnt"):
            assert os.readlink(f"{place}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
        assert CANARY not in unpacker.read("environ")
        assert int(unpacker.status()["CapEff"], 16) == 0 and unpacker.status()["Uid"][0] != "0"
        importer.kill()
        wait_until(unpacker.has_ended, "the unpacker to end")


class TestInterruption:
    def test_an_interrupted_import_tidies_up(self, caller):
        job = start_import(caller)
        job.signal(signal.SIGINT)
        assert job.process.wait(timeout=30) == -signal.SIGINT
        assert not stored(caller) and not list(caller.state.glob("scratch/*"))

    def test_a_killed_import_leaves_no_half_image(self, caller):
        """It is killed at each of the renames that bring an image in."""
        old = import_layers(caller, "app", BASE)
        layout = Layout()
        new = layout.image(BASE, TOP)
        words = (caller.binary, "image", "import", layout.write(caller), "app")
        for number in (1, 2, 3):
            kill = ("-e", f"inject=?renameat,renameat2:signal=KILL:when={number}")
            assert caller.spawn("strace", "-o/dev/null", *kill, *words).finish().code != 0
            assert listed(caller)["app:latest"] == old["digest"]
            assert list(caller.state.glob("scratch/*"))
            import_layers(caller, "app", BASE)
            assert listed(caller) == {"app:latest": old["digest"]}
            assert len(stored(caller, "layers")) == 1 and not list(caller.state.glob("scratch/*"))
        assert image_command(caller, *words[2:])["digest"] == new["digest"]

    def test_imports_and_removals_run_side_by_side(self, caller):
        for number in range(3):
            layout = Layout()
            layout.image(BASE, TOP, env=[f"NUMBER={number % 2}"])
            layout.write(caller, f"~/layout{number}")
        caller.on_host("""
            for n in 0 1 2; do
                (for round in 1 2; do $HF image import ~/layout$n app$n; $HF image rm app$n; done
                 $HF image import ~/layout$n app$n) &
                jobs+=($!)
            done
            for job in "${jobs[@]}"; do wait $job; done
        """)
        images = image_command(caller, "ls")["images"]
        assert [contents(caller, image) for image in images] == [BOTH] * 3
