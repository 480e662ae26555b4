import shutil
from pathlib import Path

import pytest


@pytest.fixture
def in_a_copy(tmp_path, monkeypatch):
    """Commands write beside what they resume, so they work in a copy of this folder."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent, tmp_path / "released"))
