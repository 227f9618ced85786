"""Every example of the README and docs/ is run."""

import pytest
from doc_examples import PAGES, Reader, blocks_of, examples_of, pattern_of
from doc_scenes import SCENES
from harness import needs_root, user_only
from named import remove_all
from test_mcp_clients import packages  # noqa: F401

# Their examples change a machine, or need a cluster.
RUN_ELSEWHERE = {
    "install.md",  # tests/packaging/test_install.py
    "kubernetes.md",  # tests/kubernetes/test_manual.py
}


@needs_root
@user_only
@pytest.mark.parametrize("page", sorted(filter(examples_of, PAGES.keys() - RUN_ELSEWHERE)))
def test_the_examples_do_what_their_page_shows(caller, request, page):
    caller.cleanup.callback(remove_all, caller)
    reader = Reader(caller, examples_of(page))
    if page in SCENES:
        SCENES[page](reader, request.getfixturevalue)
    reader.read_on()


def test_output_that_differs_is_noticed():
    pattern = pattern_of(["kept 3aq1k24w474d in ...", "...", "2 files"])
    assert pattern.search("first\nkept wqh4k8q6bqct in here\nmore\n2 files\n")
    for wrong in ("kept it in here\n2 files\n", "kept wqh4k8q6bqct in here\n12 files\n"):
        assert not pattern.search(wrong)


@pytest.mark.parametrize(
    "odd", ["```c++\na\n```\n", "~~~sh\na\n~~~\n", "> ```sh\n> a\n> ```\n", "```sh\na\n``` \n"]
)
def test_no_fence_is_passed_over(odd):
    usual = "```sh\nls\n```\n"
    assert blocks_of(usual) == [("sh", "ls\n")]
    with pytest.raises(AssertionError):
        blocks_of(odd + usual)
