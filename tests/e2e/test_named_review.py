"""`diff`, `apply` and `discard` on named sandboxes."""

import pytest
from harness import CANARY, both_layers, user_only
from machine import wait_until
from named import trees_on_host
from reviewing import kept_ids, paths, pending, present, report, succeed
from trees import snapshot


@both_layers
def test_several_rounds(caller, create, layer):
    for name in ("edited", "deleted", "folder/a", "folder/b"):
        caller.write(name, "old\n")
    box = create(layer)
    box.leave_sleeper()
    rounds = {
        "echo 1 > edited; rm deleted; echo 1 > new": "edited deleted new",
        "echo 22 > edited; rm new": "edited new",
        "echo back > deleted; rm -r folder": "deleted folder/a folder/b",
        "echo old > edited; mkdir folder; touch folder/c": "edited folder/c",
        "rm -r folder; ln -s edited folder": "folder/c folder",
    }
    for script, expected in rounds.items():
        box.ok(script)
        assert box.changes().keys() == set(expected.split()), script
        assert box.do("apply")["conflicts"] == []
        assert box.changes() == {}
        assert box.trees(".") == trees_on_host(caller, ".")
    assert (box.do("rm")["changes_kept"], kept_ids(caller)) == (0, [])


@user_only
class TestApply:
    def test_without_a_name_this_folders_sandboxes_are_taken(self, caller, box, create):
        box.ok("echo here > here")
        create(name="far", cwd=caller.mkdir("~/far")).ok("touch far")
        assert "+here\n" in succeed(caller, "diff").out
        succeed(caller, "apply")
        assert list(snapshot(caller.project)) == ["here"] and not present(caller, "~/far/far")

    def test_some_paths(self, caller, box):
        box.ok("touch a b .envrc")
        assert paths(box.do("apply", "--", "a")["applied"]) == ["a"]
        assert box.changes().keys() == {"b", ".envrc"}
        assert paths(box.do("apply")["held"]) == [".envrc"]
        box.ok("true")
        assert list(box.changes()) == [".envrc"] and not present(caller, ".envrc")
        box.do("apply", "--", ".envrc")
        assert present(caller, ".envrc")

    def test_makes_what_diff_showed_unless_a_command_has_run(self, caller, create):
        gate = caller.mkdir("~/gate")
        box = create(f"--write={gate}")
        later = (
            f"until [ -e {gate}/open ]; do sleep 0.02; done; echo unseen > f; touch g {gate}/done"
        )
        box.ok(f"echo seen > f; ({later}) &")
        assert box.changes() == {"f": "added"}
        caller.write(gate / "open")
        wait_until((gate / "done").exists, "the background process to write")
        box.do("apply")
        assert caller.content("f") == "seen\n" and not present(caller, "g")
        assert box.changes() == {"f": "modified", "g": "added"}
        box.ok("touch h")
        assert paths(box.do("apply")["applied"]) == ["f", "g", "h"]

    def test_a_discarded_change_stays_inside_and_returns_when_changed(self, caller, create):
        caller.write("deleted")
        box = create()
        box.ok("echo 1 > a; echo 1 > b; rm deleted")
        box.do("discard")
        box.do("stop")
        assert box.prints("cat a; echo *") == "1\na b"
        assert box.changes() == {}
        box.ok("echo 2 > a")
        assert paths(box.do("apply")["applied"]) == ["a"]
        assert sorted(snapshot(caller.project)) == ["a", "deleted"]

    @pytest.mark.parametrize("between", ["nothing", "stop", "apply"])
    def test_an_edit_on_both_sides_is_a_conflict(self, caller, create, between):
        caller.write("f", "old\n")
        box = create()
        box.leave_sleeper()
        box.ok("echo first > f")
        if between != "nothing":
            box.do(between)
        caller.write("f", "the host's\n")
        box.ok("echo second >> f; touch other")
        assert paths(box.do("apply", code=1)["conflicts"]) == ["f"]
        assert caller.content("f") == "the host's\n" and not present(caller, "other")
        box.do("apply", "--force")
        assert caller.content("f") == "first\nsecond\n"

    def test_after_an_apply_it_follows_the_host_again(self, caller, create):
        caller.write("f", "old\n")
        caller.write("gone", "old\n")
        box = create()
        box.ok("echo first > f; rm gone; echo unapplied > other")
        box.do("apply", "--", "f", "gone")
        caller.write("f", "the host's\n")
        caller.write("gone", "back\n")
        assert box.prints("cat f gone other") == "the host's\nback\nunapplied"
        assert box.changes() == {"other": "added"}

    def test_an_edit_on_top_of_the_hosts_is_no_conflict(self, caller, create):
        caller.write("f", "old\n")
        box = create()
        box.ok("cat f")
        caller.write("f", "the host's\n")
        box.ok("sleep 0.02; echo more >> f")  # Within one tick of the clock, it is a conflict.
        box.do("apply")
        assert caller.content("f") == "the host's\nmore\n"

    @both_layers
    def test_what_the_host_did_later_is_not_undone(self, caller, create, layer):
        caller.write("untouched")
        caller.write("gone")
        box = create(layer)
        box.ok("echo 1 > edited; echo 1 > removed; rm gone")
        box.do("apply")
        caller.on_host("echo host | tee edited untouched gone added; rm removed")
        box.do("stop")
        box.ok("touch other")
        assert box.changes() == {"other": "added"}

    def test_a_host_file_in_a_folder_that_was_made_anew_is_not_deleted(self, caller, create):
        caller.write("build/old")
        box = create()
        box.ok("rm -r build; mkdir build; touch build/new")
        box.do("apply")
        caller.write("build/mine")
        box.ok("touch other")
        caller.holdfast("apply", "work")
        assert caller.content("build/mine") == CANARY

    def test_a_hidden_file_that_came_later_is_not_replaced(self, caller, box):
        box.ok("echo inside > .env.test.local; touch plain")
        caller.write(".env.test.local")
        box.ok("true")
        box.do("apply", "--force")
        assert caller.content(".env.test.local") == CANARY and present(caller, "plain")

    def test_forks(self, caller, create):
        caller.write("deleted")
        box = create()
        box.ok("echo 1 > applied")
        box.do("apply")
        box.ok("echo 1 > shared; rm deleted")
        twin = box.fork("twin")
        box.ok("echo parent > both")
        twin.ok("echo twin > both; echo 2 > applied")
        common = {"shared": "added", "deleted": "deleted", "both": "added"}
        assert (box.changes(), twin.changes()) == (common, {**common, "applied": "modified"})
        twin.do("apply")
        assert paths(box.do("apply", code=1)["conflicts"]) == ["both"]
        box.do("rm")
        assert list(pending(caller, box.id)) == ["both"]
        assert caller.content("both") == "twin\n"

    def test_changes_that_are_to_be_dropped_last_and_are_not_offered(self, caller, create):
        box = create("--workdir=discard")
        box.ok("echo kept > f")
        box.do("stop")
        assert box.fork("twin").prints("cat f") == box.prints("cat f") == "kept"
        caller.holdfast("apply", "work")
        assert (box.do("rm")["changes_kept"], report(caller, "ls")["kept"]) == (0, [])
        assert not present(caller, "f")
