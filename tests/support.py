"""What several test modules need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def require(present, what):
    """Skips for a missing system package on a user's machine, and fails for it in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def tool(name):
    """The path of a system program that the test needs."""
    path = shutil.which(name)
    require(path, name)
    return path
