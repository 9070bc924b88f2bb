import pytest


@pytest.fixture
def write(tmp_path):
    def write(content, name="views.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write
