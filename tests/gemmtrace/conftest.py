import pytest


@pytest.fixture
def here(work, monkeypatch):
    monkeypatch.chdir(work.path)
    return work
