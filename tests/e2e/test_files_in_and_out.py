"""`--input` and `--output`."""

import os
import signal
import stat

import pytest
from harness import CANARY, needs_layers_in_memory, needs_root, user_only
from reviewing import (
    NEW_REPOSITORY,
    assert_harmless,
    kept_ids,
    paths,
    pending,
    present,
    small_disk,
    succeed,
)
from trees import snapshot


def collect(caller, script, *flags, into="~/out"):
    return caller.ok(f"cd /output\n{script}", "--output", caller.path(into), *flags)


def collected(caller):
    return sorted(snapshot(caller.path("~/out")))


class TestInput:
    def test_files_and_folders_appear_by_name(self, caller):
        caller.write("~/data/one.csv", "1")
        caller.write("~/data/set/sub/two", "2")
        caller.write("~/data/neighbour")
        caller.write("three", "3")
        assert caller.prints("ls -A /input") == ""
        flags = ("--input", "~/data/one.csv", "--input", "../data/set/", "--input=three")
        shown = caller.prints("cd /input; ls -A; cat one.csv set/sub/two three", *flags)
        assert shown.split() == ["one.csv", "set", "three", "123"]
        assert not caller.sees("~/data/neighbour", *flags)

    def test_they_are_read_only(self, caller):
        caller.write("~/file")
        caller.write("~/folder/f")
        script = """
            cd /input
            for step in 'echo x >> file' 'chmod 600 file' 'rm file' 'touch new' \\
                        'echo x >> folder/f' 'touch folder/new' 'rm folder/f'; do
                if (eval "$step") 2>/dev/null; then echo "$step"; fi
            done
            cat file folder/f
        """
        assert caller.prints(script, "--input=~/file", "--input=~/folder") == CANARY * 2

    def test_a_private_file(self, caller):
        caller.write("~/key", mode=0o600)
        assert caller.prints("cat /input/key", "--input", "~/key") == CANARY

    @pytest.mark.parametrize("name", ["two words", "12:30.log", "a,b", "é\udcff"])
    def test_odd_names(self, caller, name):
        assert caller.prints("cat /input/*", "--input", caller.write(f"~/{name}")) == CANARY

    def test_a_link_in_a_folder_leads_nowhere(self, caller):
        caller.write("~/private")
        link = caller.link("~/data/link", "~/private")
        assert CANARY not in caller.sh("cat /input/data/link", "--input", link.parent).stdout
        assert caller.prints("cat /input/link", "--input", link) == CANARY

    def test_a_missing_one(self, caller):
        assert "absent" in caller.refusal("--input", "~/absent")

    def test_two_of_one_name(self, caller):
        first, second = caller.write("~/a/f"), caller.write("~/b/f")
        assert "--read PATH:/input/NAME" in caller.refusal("--input", first, "--input", second)
        caller.ok("cat /input/f", "--input", first, "--input", first)
        caller.ok("cat /input/f /input/g", "--input", first, "--read", f"{second}:/input/g")


class TestOutput:
    def test_files_and_folders_are_collected_and_listed(self, caller):
        result = collect(
            caller, "mkdir -p a/b empty; printf 123 > a/b/f; touch tool; chmod 750 tool"
        )
        assert result.outputs == [{"path": "a/b/f", "bytes": 3}, {"path": "tool", "bytes": 0}]
        assert collected(caller) == ["a", "a/b", "a/b/f", "empty", "tool"]
        info = caller.path("~/out/tool").stat()
        assert (stat.S_IMODE(info.st_mode), info.st_uid) == (0o750, caller.uid)
        assert (result.changes, result.notices, kept_ids(caller)) == ([], [], [])

    def test_the_folder_is_made(self, caller):
        assert collect(caller, "", into="~/a/b").outputs == []
        assert caller.path("~/a/b").is_dir()

    def test_the_command_does_not_see_what_is_there(self, caller):
        caller.write("~/out/earlier")
        assert collect(caller, "ls -A; touch new").stdout == ""
        assert collected(caller) == ["earlier", "new"]

    def test_without_the_flag_there_is_a_notice(self, caller):
        result = caller.ok("touch /output/f")
        assert result.outputs == [] and "--output" in result.said

    def test_beside_changes_to_the_project(self, caller):
        result = caller.ok("touch /output/chart change", "--output", "charts")
        assert sorted(snapshot(caller.project)) == ["charts", "charts/chart"]
        assert kept_ids(caller) == [result.id] and list(pending(caller)) == ["change"]

    @pytest.mark.parametrize("mode", ["discard", "write", "read", "none"])
    def test_in_every_mode(self, caller, mode):
        collect(caller, "touch f", "--workdir", mode, into="out")
        assert present(caller, "out/f")

    @pytest.mark.parametrize(("end", "status"), [("exit 3", "failed"), ("kill -9 $$", "crashed")])
    def test_however_the_command_ended(self, caller, end, status):
        result = caller.sh(f"touch /output/f; {end}", "--output", "out")
        assert (result.status, paths(result.outputs)) == (status, ["f"])

    def test_after_a_cancellation(self, caller):
        job = caller.start("touch /output/f; echo ready; exec sleep 10", "--output", "out")
        job.expect("ready").signal(signal.SIGTERM)
        assert job.finish().code != 0 and present(caller, "out/f")

    def test_special_files_and_links_stay_behind(self, caller):
        private = caller.write("~/private/f")
        result = collect(
            caller,
            f"""
            ln -s {private} file; ln -s {private.parent} folder; ln -s plain near; mkfifo fifo
            python3 -Sc 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
            touch plain; chmod 6755 plain
        """,
        )
        assert collected(caller) == paths(result.outputs) == ["plain"]
        assert stat.S_IMODE(caller.path("~/out/plain").stat().st_mode) == 0o755
        assert "5 entries in /output were not collected" in result.said

    def test_the_folder_itself_cannot_become_a_link(self, caller):
        private = caller.write("~/private/f").parent
        script = f"rmdir /output || mv /output /tmp; ln -sT {private} /output"
        assert caller.sh(script, "--output", "out").outputs == []
        assert os.listdir(caller.path("out")) == []

    @needs_root
    def test_closed_files_and_folders(self, caller):
        result = collect(caller, "mkdir d; echo text > d/f; chmod 0 d/f d /output")
        assert paths(result.outputs) == ["d/f"] and caller.content("~/out/d/f") == "text\n"
        assert stat.S_IMODE(caller.path("~/out").stat().st_mode) == 0o755

    def test_odd_names(self, caller):
        script = r"cd /output; echo new | tee $'a\033[2J' > $'\377'"
        assert paths(collect(caller, script).outputs) == ["a\x1b[2J", "\ufffd"]
        assert collected(caller) == ["a\x1b[2J", "\udcff"]
        flags = ("--output", caller.path("~/out"))
        said = succeed(caller, "run", *flags, "bash", "-c", script.replace("new", "other")).err
        assert "would replace" in said
        assert_harmless(said)

    def test_a_tree_that_is_too_deep(self, caller):
        result = collect(caller, f"touch f; mkdir -p {'d/' * 300}; touch {'d/' * 300}f")
        assert paths(result.outputs) == ["f"] and "not collected" in result.said

    @needs_layers_in_memory
    def test_the_storage_limit_bounds_them(self, caller):
        script = "yes | head -c 8M > /output/f"
        assert caller.sh(script, "--storage=4M", "--output=out").status == "storage_limit"
        assert caller.path("out/f").stat().st_size <= 4 << 20
        assert caller.ok(script, "--storage=16M", "--output=more").outputs[0]["bytes"] == 8 << 20

    def test_holes_and_hard_links_do_not_multiply(self, caller):
        script = "truncate -s 1G holes; yes | head -c 1M > f; for n in $(seq 20); do ln f $n; done"
        assert len(collect(caller, script, "--storage=8M").outputs) == 22
        assert int(caller.on_host("du -sk ~/out").split()[0]) < 4096

    @needs_root
    def test_a_full_disk_loses_none(self, caller):
        disk = small_disk(caller, "~/out", "1M")
        (disk / "ballast").write_bytes(bytes(800 << 10))
        result = caller.run("--output", disk, "--", "sh", "-c", "seq 99999 > /output/f")
        assert (result.status, result.code) == ("failed", 1)
        assert f"holdfast apply {result.id}-out" in result.message
        (disk / "ballast").unlink()
        succeed(caller, "apply", f"{result.id}-out")
        assert caller.content("~/out/f").endswith("\n99999\n")


class TestWhatIsThere:
    def test_a_different_file_stays_and_the_new_one_waits(self, caller):
        caller.write("~/out/f")
        result = collect(caller, "echo new | tee f > g")
        assert (caller.content("~/out/f"), paths(result.outputs)) == (CANARY, ["g"])
        assert f"holdfast apply {result.id}-out --force" in result.said
        assert "--overwrite" in result.said
        assert caller.holdfast("apply", f"{result.id}-out").code == 1
        succeed(caller, "apply", f"{result.id}-out", "--force")
        assert (caller.content("~/out/f"), kept_ids(caller)) == ("new\n", [])

    def test_overwrite(self, caller):
        os.link(caller.write("~/out/f"), caller.path("~/twin"))
        result = collect(caller, "echo new > f", "--overwrite")
        assert (caller.content("~/out/f"), paths(result.outputs)) == ("new\n", ["f"])
        assert (caller.content("~/twin"), kept_ids(caller)) == (CANARY, [])

    def test_the_same_file_is_no_obstacle(self, caller):
        for _ in range(2):
            result = collect(caller, "mkdir d; echo same > d/f")
            assert (paths(result.outputs), result.notices) == (["d/f"], [])

    def test_a_folder_keeps_its_files_and_its_mode(self, caller):
        caller.write("~/out/d/mine").parent.chmod(0o700)
        collect(caller, "mkdir -m 777 d; touch d/new", "--overwrite")
        assert collected(caller) == ["d", "d/mine", "d/new"]
        assert stat.S_IMODE(caller.path("~/out/d").stat().st_mode) == 0o700

    def test_no_file_replaces_a_folder_that_has_files(self, caller):
        caller.write("~/out/d/mine")
        result = collect(caller, "touch d", "--overwrite")
        assert (result.outputs, caller.content("~/out/d/mine")) == ([], CANARY)
        assert list(pending(caller, f"{result.id}-out")) == ["d"]

    @pytest.mark.parametrize("overwrite", [False, True])
    def test_no_link_is_written_through(self, caller, overwrite):
        caller.write("~/private/f")
        for name, target in (("file", "f"), ("folder", ""), ("dangling", "absent")):
            caller.link(f"~/out/{name}", f"~/private/{target}")
        before = snapshot(caller.path("~/private"))
        script = "mkdir folder; echo new | tee file dangling folder/f > folder/g"
        result = collect(caller, script, *["--overwrite"] * overwrite)
        assert snapshot(caller.path("~/private")) == before
        assert len(result.outputs) == (4 if overwrite else 0)

    def test_a_fifo_is_not_opened(self, caller):
        caller.on_host("mkdir ~/out; mkfifo ~/out/f")
        assert collect(caller, "echo new > f").outputs == []
        assert paths(collect(caller, "echo new > f", "--overwrite").outputs) == ["f"]

    def test_files_that_run_later_wait(self, caller):
        caller.on_host(f"{NEW_REPOSITORY} ~/out")
        names = [".envrc", ".git/hooks/pre-commit", "sub/.vscode/tasks.json"]
        script = f"mkdir -p .git/hooks sub/.vscode; touch plain {' '.join(names)}"
        result = collect(caller, script, "--overwrite")
        assert paths(result.outputs) == ["plain"] and "Held back 3 outputs" in result.said
        assert not any(present(caller, f"~/out/{name}") for name in names)
        succeed(caller, "apply", f"{result.id}-out", "--", *names)
        assert all(present(caller, f"~/out/{name}") for name in names)

    def test_hidden_files_and_the_policy_are_not_overwritten(self, caller):
        caller.on_host("mkdir d; echo 'version: 1' | tee .env d/key policy > plain")
        script = "mkdir d; echo new | tee .env d/key policy > plain"
        flags = ("--overwrite", "--hide=d/key", "--policy=policy")
        assert paths(collect(caller, script, *flags, into=".").outputs) == ["plain"]
        assert {caller.content(name) for name in (".env", "d/key", "policy")} == {"version: 1\n"}

    def test_without_an_id_changes_come_before_outputs(self, caller):
        caller.write("f")
        result = caller.ok("echo new > /output/f; touch change", "--output", ".")
        assert list(pending(caller)) == list(pending(caller, result.id[:8])) == ["change"]
        succeed(caller, "apply")
        assert list(pending(caller)) == ["f"]

    def test_the_runs_id_means_its_changes_and_not_its_outputs(self, caller):
        caller.write("out/f")
        result = caller.ok("echo new > /output/f; touch change", "--output", "out")
        succeed(caller, "apply", result.id)
        assert kept_ids(caller) == [f"{result.id}-out"] and caller.content("out/f") == CANARY


class TestDestination:
    @pytest.mark.parametrize("name", ["link", "link/below"])
    def test_a_link_in_the_project(self, caller, name):
        caller.link("link", caller.mkdir("~/private"))
        assert "link" in caller.refusal("--output", name)
        assert os.listdir(caller.path("~/private")) == []
        collect(caller, "touch f", into="~/private")

    def test_a_link_in_the_project_when_that_is_reached_by_a_link(self, caller):
        caller.link("link", caller.mkdir("~/private"))
        alias = caller.link("~/alias", caller.project)
        assert "link" in caller.refusal("--output", alias / "link")
        collect(caller, "touch f", into=alias / "out")

    def test_a_link_of_the_users_own_elsewhere(self, caller):
        caller.link("~/link", caller.mkdir("~/out"))
        collect(caller, "touch f", into="~/link")
        assert collected(caller) == ["f"]

    def test_a_link_that_the_command_puts_in_its_place(self, caller):
        private = caller.mkdir("~/private")
        script = f"touch /output/f; rmdir out; ln -s {private} out"
        result = caller.run("--workdir=write", "--output=out", "--", "sh", "-c", script)
        assert caller.path("out").is_symlink() and os.listdir(private) == []
        assert result.status == "failed" and "not collected" in result.message

    def test_a_file(self, caller):
        assert "Not a directory" in caller.refusal("--output", caller.write("f"))

    @user_only
    def test_a_read_only_folder(self, caller):
        caller.mkdir("~/out").chmod(0o555)
        assert "cannot write" in caller.refusal("--output", caller.path("~/out"))

    def test_the_state_folder(self, caller):
        assert "state folder" in caller.refusal("--output", caller.state)
        assert "state folder" in caller.refusal("--output", caller.link("~/link", caller.state))

    def test_a_folder_above_the_state_folder(self, caller):
        below = caller.state.relative_to(caller.home)
        script = f"mkdir -p {below}; echo forged | tee {below}/audit.jsonl {below}/new > plain"
        result = collect(caller, script, "--overwrite", into="~")
        assert paths(result.outputs) == ["plain"] and not (caller.state / "new").exists()
        succeed(caller, "log", "--verify")

    def test_flags_that_do_not_go_together(self, caller):
        assert "twice" in caller.refusal("--output=a", "--output=b")
        assert "needs --output" in caller.refusal("--overwrite")
        grant = f"--write={caller.mkdir('~/direct')}:/output"
        assert "nothing to collect" in caller.refusal("--output=a", grant)
        caller.ok("true", grant)
