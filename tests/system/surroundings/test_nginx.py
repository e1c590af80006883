"""nginx with its default limits before the AS, and with deploy/csp/nginx.conf before the CSP."""

from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import crypte
from crypte_common import limits
from crypte_common.encoding import masked_rows
from crypte_common.wire.transport import PROTOCOL, PROTOCOL_HEADER, Endpoint
from tests.support.data import EXACT, PEOPLE, people
from tests.support.servers.nginx import running_nginx
from tests.system.surroundings.scanning import upload_and_scan

CSP_SITE = Path(__file__).parents[3] / "deploy" / "csp" / "nginx.conf"


@contextmanager
def behind_nginx(client, folder, setting=""):
    passing = f"location / {{ proxy_pass {client.analytics_url}; }}"
    with (
        running_nginx(folder, f"server {{ listen ADDRESS; {setting} {passing} }}") as port,
        crypte.connect(client.profile, analytics_url=f"http://127.0.0.1:{port}") as proxied,
    ):
        yield proxied


def table(rows, columns, values):
    cells = np.random.default_rng(rows).integers(values, size=(rows, columns))
    frame = pd.DataFrame(cells).add_prefix("c")
    return {"columns": {name: {"range": [0, values - 1]} for name in frame}}, frame


def assert_counts(client, dataset, frame):
    scan = f"SELECT COUNT(*) FROM {dataset.name} WHERE c0 < 20 AND c1 >= 9"
    assert client.sql(scan, epsilon=EXACT).value == ((frame.c0 < 20) & (frame.c1 >= 9)).sum()


@pytest.mark.parametrize(
    ("rows", "columns", "values"),
    [
        (55_000, 3, 50),
        pytest.param(140_001, 4, 128, marks=pytest.mark.slow),
        # The widest row. Its last part is full, and would not fit beside the totals.
        pytest.param(2 * 336, 4, 4096, marks=pytest.mark.slow),
    ],
)
def test_rows_pass_the_default_limit(client, new_dataset, tmp_path, rows, columns, values):
    schema, frame = table(rows, columns, values)
    dataset = new_dataset(schema)
    with behind_nginx(client, tmp_path) as proxied:
        assert proxied.dataset(dataset.name).upload(frame).rows == rows
        assert_counts(proxied, dataset, frame)


def test_a_part_as_large_as_a_block_counts_beside_small_ones(client, new_dataset, monkeypatch):
    """Release 0.2.0 sent and stored such parts."""
    schema, frame = table(70_003, 3, 50)
    dataset = new_dataset(schema)
    with monkeypatch.context() as patch:
        patch.setattr(masked_rows, "REQUEST_PAYLOAD", limits.CIPHERTEXT_REQUEST_BYTES)
        dataset.upload(frame)
    dataset.upload(frame[:40_001])
    assert_counts(client, dataset, pd.concat([frame, frame[:40_001]]))


def test_a_lower_limit_is_named_and_nothing_is_stored(client, new_dataset, tmp_path):
    dataset = new_dataset(PEOPLE)
    with (
        behind_nginx(client, tmp_path, "client_max_body_size 1k;") as proxied,
        pytest.raises(crypte.LimitExceeded, match=r"proxy.*client_max_body_size 16m"),
    ):
        proxied.dataset(dataset.name).upload(people(1000))
    assert dataset.uploads() == []


def test_the_csps_file_carries_checks_scans_and_the_largest_body(site, tmp_path):
    text = CSP_SITE.read_text().replace("listen 443", "listen ADDRESS")
    text = text.replace(":8001", f":{site.start_csp(tls_names='127.0.0.1')}")
    with running_nginx(tmp_path, text.replace("/etc/crypte", str(site.csp.folder))) as port:
        url = f"https://127.0.0.1:{port}"
        assert site.start_analytics(url)
        upload_and_scan(site.connect(url, site.certificate))

        csp = Endpoint("CSP", url, (site.csp.pairing / "credential").read_text(), site.certificate)
        with httpx.Client(**csp.client_options()) as http:
            body = b"{}".ljust(limits.CIPHERTEXT_REQUEST_BYTES)
            reply = http.post("/v1/releases", content=body, headers={PROTOCOL_HEADER: PROTOCOL})
        with pytest.raises(crypte.InvalidInput, match="is required"):
            csp.checked(reply)
