import pytest

pytest.register_assert_rewrite("tests.client.owner.reading")


@pytest.fixture
def saved(tmp_path):
    """Saves text as a file, with its line ends as they are."""

    def save(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save
