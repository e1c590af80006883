import pytest

REGISTERED = {"id": "patient", "register": "health"}
COLUMNS = {"ward": {"range": [0, 3]}}


@pytest.fixture(scope="session")
def schemas():
    """Of visits, and of a dataset that they can be joined with."""
    return [{"person": REGISTERED | {"max_rows": cap}, "columns": COLUMNS} for cap in (2, 1)]
