"""The manual's certificates, under Python's strict checks."""

import asyncio
import re
import subprocess
from pathlib import Path

import pytest

import crypte
from crypte_analytics.csp.replica import Replica
from crypte_common.wire.transport import Endpoint

MANUAL = (Path(__file__).parents[3] / "docs" / "deployment.md").read_text()
RECIPE = re.search(r"## A private authority.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1]


def serve(site, folder, recipe):
    recipe = recipe.replace("DNS:csp.example.org", "IP:127.0.0.1")
    subprocess.run(["sh", "-ec", recipe], cwd=folder, check=True, capture_output=True)
    port = site.start_csp(tls_certificate=str(folder / "tls.crt"), tls_key=str(folder / "tls.key"))
    return f"https://127.0.0.1:{port}"


def datasets(site, url, root):
    with crypte.connect(csp_url=url, csp_token=site.csp.token, csp_ca=root) as client:
        return client.datasets()


async def open_websocket(site, url, root):
    replica = Replica(Endpoint("CSP", url, (site.csp.pairing / "credential").read_text(), root))
    try:
        async with replica.connection():
            pass
    finally:
        await replica.close()


def test_the_recipe_passes_strict_checks(site, tmp_path):
    url = serve(site, tmp_path, RECIPE)
    for trusted in (tmp_path / "root.crt", site.csp.pairing / "csp.crt"):
        assert datasets(site, url, trusted) == []
        asyncio.run(open_websocket(site, url, trusted))


def test_a_self_signed_certificate_passes_strict_checks(site):
    url = f"https://127.0.0.1:{site.start_csp(tls_names='127.0.0.1')}"
    assert datasets(site, url, site.certificate) == []
    with pytest.raises(crypte.Unavailable, match="CERTIFICATE_VERIFY_FAILED") as untrusted:
        datasets(site, url, None)
    assert "strict" not in str(untrusted.value)


def test_a_plain_root_is_refused_with_the_reason(site, tmp_path):
    url, root = (
        serve(site, tmp_path, re.sub(r"-addext keyUsage\S+", "", RECIPE)),
        tmp_path / "root.crt",
    )
    reason = r"key usage.*strict X\.509.*A private authority"
    with pytest.raises(crypte.Unavailable, match=reason):
        datasets(site, url, root)
    with pytest.raises(crypte.Unavailable, match=reason):
        asyncio.run(open_websocket(site, url, root))
