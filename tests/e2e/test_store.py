"""The store of kept sets: choosing one, `ls`, `discard`, the cap, and sets that cannot be read."""

import json
import os
import re
import stat
from pathlib import Path

import pytest
from harness import CANARY, needs_root
from reviewing import (
    assert_harmless,
    fill,
    kept_ids,
    pending,
    present,
    refused,
    report,
    small_disk,
    succeed,
    tampered,
)
from trees import kept_sets, snapshot

HOUR, DAY = 3600, 86400


def folder_of(caller, run):
    (folder,) = caller.state.glob(f"changes/*/{run.id}")
    return folder


def edit_manifest(caller, run, edit):
    """`edit` gets the list of its lines, as objects."""
    path = folder_of(caller, run) / "manifest.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    edit(lines)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def kept_since(caller, seconds, cwd="."):
    def backdate(lines):
        for key in ("started_ns", "ended_ns"):
            lines[0][key] -= seconds * 10**9

    run = caller.ok("touch f", cwd=cwd)
    edit_manifest(caller, run, backdate)
    return run.id


class TestChoosing:
    @pytest.mark.parametrize("command", ["diff", "apply", "discard"])
    def test_the_newest_here_and_the_others_are_named(self, caller, command):
        older, newer = caller.ok("touch older"), caller.ok("touch newer")
        elsewhere = caller.ok("touch f", cwd=caller.mkdir("~/other"))
        said = succeed(caller, command).err
        assert f"That was {newer.id}" in said and f"Also kept: {older.id}." in said
        assert elsewhere.id not in said
        assert "Also kept" not in succeed(caller, command, older.id).err

    def test_a_run_does_not_see_earlier_sets_and_says_so(self, caller):
        assert "earlier" not in caller.ok("touch f").said
        assert "1 earlier run" in caller.ok("test ! -e f").said

    def test_an_id_works_from_anywhere(self, caller):
        run = caller.ok("touch f")
        assert report(caller, "diff", cwd="~")["id"] is None
        succeed(caller, "apply", run.id, cwd="~")
        assert present(caller, "f") and not present(caller, "~/f")

    def test_the_start_of_an_id(self, caller):
        for name in ("abcd1", "abcd12", "abcd2x"):
            folder = folder_of(caller, caller.ok(f"touch {name}"))
            folder.rename(folder.with_name(name))
        assert "3 ids start with abcd" in refused(caller, "diff", "abcd")
        assert "no changes are kept" in refused(caller, "diff", "abc")
        assert list(pending(caller, "abcd1")) == ["abcd1"]
        assert list(pending(caller, "abcd2")) == ["abcd2x"]

    @pytest.mark.parametrize("command", ["diff", "apply", "discard"])
    def test_an_unknown_id(self, caller, command):
        run = caller.ok("touch f")
        for unknown in ("nonesuch", "..", f"../{folder_of(caller, run).parent.name}", "\x1b[2J"):
            assert_harmless(refused(caller, command, unknown))
        assert kept_ids(caller) == [run.id]

    def test_each_state_folder_has_its_own(self, caller):
        env = {"HOLDFAST_HOME": str(caller.path("~/state"))}
        run = caller.ok("touch f", env=env)
        assert kept_ids(caller) == []
        assert report(caller, "diff", env=env)["id"] == run.id

    def test_runs_side_by_side_are_all_kept(self, caller):
        jobs = [caller.start(f"touch {n}") for n in range(6)]
        assert [job.finish().code for job in jobs] == [0] * 6
        for kept in kept_ids(caller):
            succeed(caller, "apply", kept)
        assert sorted(os.listdir(caller.project)) == list("012345")

    @pytest.mark.parametrize("command", ["diff", "apply", "discard", "ls", "log"])
    def test_help_has_an_example(self, caller, command):
        assert re.search(
            f"Examples?:\n  holdfast {command}", succeed(caller, command, "--help").out
        )
        assert "unknown option" in refused(caller, command, "--nonesuch")


class TestList:
    def test_empty(self, caller):
        outcome = succeed(caller, "ls")
        assert outcome.out == "" and "No changes are kept" in outcome.err
        assert report(caller, "ls") == {"sandboxes": [], "kept": []}

    def test_size_and_count(self, caller):
        run = caller.ok("mkdir d; yes | head -c 1M > d/f; ln d/f twin")
        (entry,) = report(caller, "ls")["kept"]
        assert (entry["id"], entry["project"], entry["changes"]) == (run.id, str(caller.project), 2)
        assert 1 << 20 < entry["bytes"] < (1 << 20) + 10000
        header, row = succeed(caller, "ls").out.splitlines()
        assert header.split() == ["ID", "AGE", "CHANGES", "SIZE", "FOLDER"]
        assert re.fullmatch(rf"{run.id} +\d+ s +2 +1(\.\d+)? MiB +{caller.project}", row)

    def test_ages_with_the_newest_first(self, caller):
        ids = [kept_since(caller, age) for age in (5 * HOUR, 9 * DAY, 600)]
        rows = [row.split() for row in succeed(caller, "ls").out.splitlines()[1:]]
        assert [row[:3] for row in rows] == [
            [ids[2], "10", "min"],
            [ids[0], "5", "h"],
            [ids[1], "9", "d"],
        ]
        assert report(caller, "ls")["kept"][2]["age_seconds"] // DAY == 9

    def test_an_odd_folder_name(self, caller):
        caller.project = caller.mkdir("~/a\x1b[2J%41\n\udcff")
        caller.ok("touch f")
        assert_harmless(succeed(caller, "ls").out)
        assert_harmless(succeed(caller, "apply").err)
        assert present(caller, "f")
        assert_harmless(succeed(caller, "log").out)

    def test_the_store_is_private(self, caller):
        caller.ok("echo text > f; chmod 777 f")
        assert stat.S_IMODE(caller.state.stat().st_mode) == 0o700
        assert {path for path, (mode, _) in snapshot(caller.state).items() if mode & 0o77} == set()


class TestDiscard:
    def test_it_leaves_no_trace(self, caller):
        run = caller.ok(f"echo {CANARY} > f")
        assert [entry["id"] for entry in report(caller, "discard")["discarded"]] == [run.id]
        assert snapshot(caller.project) == {}
        assert not any(
            CANARY.encode() in (data or b"") for _, data in snapshot(caller.state).values()
        )
        refused(caller, "apply", run.id)
        assert report(caller, "discard") == {"discarded": []}

    def test_a_bare_one_leaves_other_folders_alone(self, caller):
        run = caller.ok("touch f", cwd=caller.mkdir("sub"))
        succeed(caller, "discard")
        assert kept_ids(caller) == [run.id]

    def test_by_age(self, caller):
        other = caller.mkdir("~/other")
        ids = [kept_since(caller, 0), kept_since(caller, 13 * HOUR), kept_since(caller, 3 * DAY)]
        ids.append(kept_since(caller, 8 * DAY, other))
        for age, left in (("none", 4), ("30d", 4), ("7d", 3), ("2", 2), ("12h", 1), ("0", 0)):
            succeed(caller, "discard", "--older-than", age)
            assert kept_ids(caller) == ids[:left], age

    def test_all(self, caller):
        caller.ok("touch f")
        caller.ok("touch f", cwd=caller.mkdir("~/other"))
        assert "2 runs" in succeed(caller, "discard", "--all").err
        assert list(caller.state.glob("changes/*")) == []

    def test_a_bad_request_drops_nothing(self, caller):
        run = caller.ok("touch f")
        for words in (
            ["--all", run.id],
            ["--all", "--older-than=1d"],
            ["--older-than"],
            ["--older-than="],
            ["--older-than", "soon"],
            ["--older-than", "-1d"],
            ["--", "f"],
            [""],
            [run.id, run.id],
        ):
            refused(caller, "discard", *words)
        assert kept_ids(caller) == [run.id]

    def test_the_project_may_be_gone(self, caller):
        run = caller.ok("touch f")
        caller.project.rmdir()
        refused(caller, "diff", run.id, cwd="~")
        succeed(caller, "discard", run.id, cwd="~")
        assert kept_sets(caller.state) == []

    def test_a_later_run_finishes_one_that_was_killed(self, caller):
        caller.ok("touch f")
        assert tampered(caller, "unlinkat", "signal=KILL:when=2", "discard").code < 0
        assert kept_ids(caller) == []
        caller.ok("true")
        assert list(caller.state.glob("scratch/*")) == []

    @needs_root
    def test_it_works_on_a_full_disk(self, caller):
        disk = small_disk(caller, caller.state, "1M")
        caller.ok("yes | head -c 200K > f")
        fill(disk)
        succeed(caller, "discard", "--all")
        caller.ok("touch f")


class TestCap:
    @pytest.fixture
    def full(self, caller):
        caller.env["HOLDFAST_STORE_LIMIT"] = "100K"
        return [caller.ok("yes | head -c 60K > f").id for _ in range(2)]

    def test_a_run_is_refused_and_nothing_is_evicted(self, caller, full):
        said = caller.refusal()
        assert "full" in said and "100 KiB" in said and "holdfast discard" in said
        assert caller.run("--", "true").status == "rejected"
        assert kept_ids(caller) == full[::-1]
        caller.ok("touch f", env={"HOLDFAST_STORE_LIMIT": "1M"})

    def test_runs_that_keep_nothing_go_on(self, caller, full):
        for mode in ("discard", "write", "read", "none"):
            caller.ok("true", "--workdir", mode)

    @pytest.mark.parametrize("command", ["discard", "apply"])
    def test_room_can_be_made(self, caller, full, command):
        succeed(caller, command)
        caller.ok("touch g")

    def test_a_run_that_has_started_keeps_its_work(self, caller):
        caller.env["HOLDFAST_STORE_LIMIT"] = "10K"
        job = caller.pause("", "touch late")
        caller.ok("yes | head -c 60K > f")
        assert list(pending(caller, caller.resume(job).id)) == ["late"]

    def test_a_bad_limit(self, caller):
        assert "HOLDFAST_STORE_LIMIT" in caller.refusal(env={"HOLDFAST_STORE_LIMIT": "lots"})

    @needs_root
    def test_work_that_could_not_be_kept_is_a_failure(self, caller):
        small_disk(caller, caller.state, "256K")
        result = caller.run("--", "sh", "-c", "yes | head -c 1M > f")
        assert result.status != "completed" and result.code != 0
        assert kept_ids(caller) == []
        caller.ok("echo small > f")


def setting(line, **fields):
    return lambda lines: lines[line].update(fields)


DAMAGE = {
    "no-header": lambda lines: lines.pop(0),
    "cut": lambda lines: lines.pop(),
    "empty": lambda lines: lines.clear(),
    "out-of-order": lambda lines: lines.append(lines.pop(1)),
    "climbing-path": setting(1, path="../a"),
    "absolute-path": setting(1, path="/a"),
    "unknown-root": setting(2, root=1),
    "setuid": setting(2, new_mode=0o104755),
    "device": setting(2, new_mode=0o020644),
    "extent-past-the-size": setting(2, extents=[[0, 99, 0]]),
}


class TestUnreadable:
    @pytest.mark.parametrize("damage", DAMAGE)
    def test_a_damaged_set_can_only_be_discarded(self, caller, damage):
        run = caller.ok("echo 1 > a; echo 2 > b")
        edit_manifest(caller, run, DAMAGE[damage])
        for command in ("diff", "apply"):
            assert f"cannot read the changes of {run.id}" in refused(caller, command, run.id)
        assert snapshot(caller.project) == {} and not present(caller, "~/a")
        assert kept_ids(caller) == [run.id]
        succeed(caller, "discard", run.id)
        assert kept_sets(caller.state) == []

    @pytest.mark.parametrize("name", ["data", "manifest.jsonl"])
    def test_a_missing_file(self, caller, name):
        run = caller.ok("echo 1 > a")
        (folder_of(caller, run) / name).unlink()
        refused(caller, "apply", run.id)
        succeed(caller, "discard", run.id)

    def test_data_that_was_cut_replaces_no_file(self, caller):
        caller.write("f")
        run = caller.ok("seq 1000 > f")
        os.truncate(folder_of(caller, run) / "data", 100)
        refused(caller, "diff")
        assert caller.holdfast("apply").code != 0
        assert os.listdir(caller.project) == ["f"] and caller.content("f") == CANARY

    def test_a_newer_version_is_left_alone(self, caller):
        own, newer = caller.ok("touch own"), caller.ok("touch newer")
        edit_manifest(caller, newer, setting(0, version=2))
        assert "a newer holdfast" in refused(caller, "apply", newer.id)
        assert "(cannot be read)" in succeed(caller, "ls").out
        assert report(caller, "diff")["id"] == own.id
        succeed(caller, "discard", "--older-than", "0")
        assert kept_ids(caller) == [newer.id]
        succeed(caller, "discard", "--all")
        assert kept_ids(caller) == []

    def test_unknown_fields_and_stray_files_are_passed_over(self, caller):
        run = caller.ok("touch f")
        edit_manifest(caller, run, lambda lines: [line.update(later=[1]) for line in lines])
        caller.write(caller.state / "changes/stray")
        caller.write(folder_of(caller, run).with_name("stray"))
        assert kept_ids(caller) == [run.id]
        succeed(caller, "apply")
        assert present(caller, "f")


class TestFormat1:
    """Files that version 0.1.0 wrote. Users have their like, so never make these anew."""

    FIXTURE = Path(__file__).parent / "format1"

    def install(self, caller, name, folder):
        content = (self.FIXTURE / name).read_bytes()
        caller.write(folder / name, content.replace(b"@PROJECT@", bytes(caller.project)), 0o600)

    def test_a_set(self, caller):
        shelf = 0xCBF29CE484222325
        for byte in bytes(caller.project):
            shelf = (shelf ^ byte) * 0x100000001B3 % 2**64
        header = json.loads((self.FIXTURE / "manifest.jsonl").read_text().splitlines()[0])
        for name in ("manifest.jsonl", "data"):
            self.install(caller, name, caller.state / f"changes/{shelf:016x}/{header['id']}")
        # Files with a second name are known without their change times, which no test can set.
        caller.on_host("""
            echo old > edited; echo old > deleted; echo secret > .env; echo 'version: 1' > policy
            touch -d @1000000000 edited deleted; ln edited deleted ~
        """)
        assert kept_ids(caller) == [header["id"]]
        assert "-old\n+new\n" in succeed(caller, "diff").out
        held = {entry["path"]: entry["held"] for entry in report(caller, "apply")["held"]}
        assert held == {".env": "hidden", ".envrc": "runs_later", "policy": "steers_holdfast"}
        file = stat.S_IFREG
        assert snapshot(caller.project) == {
            ".env": (file | 0o644, b"secret\n"),
            "policy": (file | 0o644, b"version: 1\n"),
            "edited": (file | 0o644, b"new\n"),
            "folder": (stat.S_IFDIR | 0o750, None),
            "folder/tool": (file | 0o755, b"#!/bin/sh\n"),
            "twin": (file | 0o755, b"#!/bin/sh\n"),
            "link": (stat.S_IFLNK | 0o777, "folder/tool"),
            "sparse": (file | 0o644, bytes(65536) + b"end\n"),
            "é 100%\udcff": (file | 0o644, b""),
        }
        assert caller.path("twin").samefile(caller.path("folder/tool"))

    def test_a_record(self, caller):
        for path in self.FIXTURE.glob("audit.*"):
            self.install(caller, path.name, caller.state)
        lines = report(caller, "log", "--verify")["lines"]
        shown = succeed(caller, "log", "first").out
        events = [line.split()[2] for line in shown.splitlines()]
        assert events == ["created", "started", "collected", "finished"]
        caller.ok("true")
        assert report(caller, "log", "--verify")["lines"] == lines + 3
