"""
Tests of what is installed and how: `scripts/test packaging`, which first builds the package.

Whatever would change the machine happens in an imitation of it, which takes root to set up.
"""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
pytest.register_assert_rewrite("imitation")

from imitation import Machine  # noqa: E402


@pytest.fixture
def machine():
    if os.geteuid() != 0:
        pytest.skip("needs root, to imitate the machine")
    machine = Machine()
    yield machine
    machine.close()
