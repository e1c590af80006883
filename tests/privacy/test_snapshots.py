"""What the CSP is told of a snapshot must not depend on the uploads' content."""

from crypte import col
from tests.support.data import EXACT
from tests.support.servers.restoring import back_up, restore


def test_the_same_upload_again_gives_another_snapshot_id(servers, tmp_path):
    """With wide numbers alone an upload has no random ciphertext, so a digest could be guessed."""
    dataset = servers.new_dataset({"columns": {"salary": {"bounds": [0, 500_000]}}})
    backup = back_up(servers.analytics, tmp_path)
    with servers.client_to_analytics.recording() as record:
        dataset.upload({"salary": 61_234})
    [upload] = [message for message in record if message.line.startswith("PUT")]
    first = dataset.filter(col("salary") > 0).count().laplace(EXACT)

    token = servers.analytics.token
    restore(servers.analytics, backup)
    servers.start()
    servers.analytics.request(*upload.line.split(), token=token, content=upload.body)
    second = dataset.filter(col("salary") > 0).count().laplace(EXACT)
    assert first.value == second.value == 1
    assert first.snapshot != second.snapshot
