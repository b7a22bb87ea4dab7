import pytest

from tests.importers.repository import Repository


@pytest.fixture
def load(log, evlog, tmp_path):
    def load(lines, options="", status=0, encoding="utf-8", name="my history.txt"):
        text = lines if isinstance(lines, str) else "\n".join(lines)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return evlog(f"import {options}", tmp_path / name, status=status)

    return load


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "data repo")
