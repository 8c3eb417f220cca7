import os

import pytest

from simulators.processes import find_program, free_port

__all__ = ["free_port", "need"]


def need(program, package):
    """The program's path. Without it the test skips, or fails where FEDVIB_NO_SKIP is set, as in CI."""
    if path := find_program(program):
        return path
    give_up = pytest.fail if os.environ.get("FEDVIB_NO_SKIP") else pytest.skip
    return give_up(f"{program} is missing: install the Debian package {package}")
