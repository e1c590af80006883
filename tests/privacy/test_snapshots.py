"""What the CSP is told of a snapshot must not depend on the uploads' content."""

from tests.support.data import EXACT


def test_the_same_upload_again_gives_another_snapshot_id(servers):
    """With wide numbers alone an upload has no random ciphertext, so a digest could be guessed."""
    dataset = servers.new_dataset({"columns": {"salary": {"bounds": [0, 500_000]}}})
    with servers.client_to_analytics.recording() as record:
        dataset.upload({"salary": 61_234})
    [upload] = [message for message in record if message.line.startswith("PUT")]
    first = dataset.count().laplace(EXACT)

    token = servers.analytics.token
    servers.analytics.request("DELETE", f"/v1/datasets/{dataset.name}", token=token)
    servers.analytics.request(*upload.line.split(), token=token, content=upload.body)
    second = dataset.count().laplace(EXACT)
    assert first.value == second.value == 1
    assert first.snapshot != second.snapshot
