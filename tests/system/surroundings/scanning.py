from tests.support.data import AMPLE_BUDGET, EXACT, PEOPLE, people


def upload_and_scan(client):
    """The upload's check and the scan both need the WebSocket between the servers."""
    rows = people(300)
    dataset = client.create_dataset("people", PEOPLE, budget=AMPLE_BUDGET, key_bits=2048)
    dataset.upload(rows)
    scan = "SELECT COUNT(*) FROM people WHERE sex = 'Male' AND country = 'Peru'"
    truth = sum(row["sex"] == "Male" and row["country"] == "Peru" for row in rows)
    assert client.explain(scan, epsilon=1).source == "scan"
    assert client.sql(scan, epsilon=EXACT).value == truth
    assert [upload.check for upload in dataset.uploads()] == ["passed"]
