"""Tests against real Kubernetes. scripts/kubernetes runs them, in namespaces of their own."""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
pytest.register_assert_rewrite("control_plane", "doc_examples", "node", "serving")

from control_plane import ControlPlane  # noqa: E402
from markers import pytest_configure  # noqa: E402, F401
from node import Node  # noqa: E402


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    if not os.environ.get("HOLDFAST_TEST_NAMESPACES"):
        pytest.exit("these tests change the network and the mounts. Run scripts/kubernetes", 2)
    plane = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        plane.start()
        yield plane
    finally:
        plane.close()


@pytest.fixture(scope="session")
def node(plane):
    node = Node(plane)
    try:
        node.start()
        yield node
    finally:
        node.close()
