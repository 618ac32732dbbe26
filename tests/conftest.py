import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real scenes. `data("moffett/cube.hdr")` is a path in it, or skips the test."""

    def find(name):
        folder = os.environ.get("UNMIX_DATA")
        if not folder:
            pytest.skip("UNMIX_DATA is not set; see docs/scenes.md")
        path = Path(folder, name).resolve()
        if not path.exists():
            pytest.skip(f"UNMIX_DATA has no {name}")
        return path

    return find
