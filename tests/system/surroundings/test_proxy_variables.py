"""The SDK and the AS read the proxy variables alike. The only proxy reached is the test's own."""

import base64
import os
import select
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import crypte
from crypte_common.wire.proxies import proxy_for
from tests.system.surroundings.scanning import upload_and_scan

LOGIN = "Basic " + base64.b64encode(b"ann:hunter/2").decode()


class Tunnel(BaseHTTPRequestHandler):
    """Leads to the CSP on loopback, whichever host is asked for."""

    def do_CONNECT(self):
        is_known = self.headers["Proxy-Authorization"] == LOGIN
        self.send_response_only(200 if is_known else 407)
        self.end_headers()
        if is_known:
            with socket.create_connection(self.server.csp) as csp, suppress(OSError):
                other = {csp: self.connection, self.connection: csp}
                while data := (ready := select.select(other, [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)


@pytest.fixture(autouse=True)
def _no_ambient_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def proxy():
    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.address = f"127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "all_proxy"])
def test_requests_and_websockets_go_through_the_proxy(site, proxy, monkeypatch, variable):
    monkeypatch.setenv("NO_PROXY", "[::1],fd00::/8, 10.0.0.0/8,*.example.org,<local>")
    monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")  # either variable wins over it
    monkeypatch.setenv(variable, f"http://ann:hunter%2F2@{proxy.address}")
    proxy.csp = "127.0.0.1", site.start_csp(tls_names="csp.invalid")
    assert site.start_analytics("https://csp.invalid")
    upload_and_scan(site.connect("https://csp.invalid", site.certificate))


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("socks5://ann:hunter2@{}", crypte.InvalidInput),
        ("ftp://ann:hunter2@{}", crypte.InvalidInput),
        ("http://ann:hunter/2@{}", crypte.InvalidInput),
        ("http://ann:1#hunter2@{}", crypte.InvalidInput),
        ("http://ann:hunter2@{}/proxy.pac", crypte.InvalidInput),
        ("http://ann:hunter2@127.0.0.1:99999", crypte.InvalidInput),
        ("ann:hunter2@{}", crypte.Unavailable),
        ("http://hunter2@{}", crypte.Unavailable),
    ],
)
def test_the_sdk_names_a_proxy_that_fails_but_not_its_password(proxy, monkeypatch, value, error):
    monkeypatch.setenv("ALL_PROXY", value.format(proxy.address))
    with (
        crypte.connect(analytics_url="https://analytics.invalid", token="t") as client,
        pytest.raises(error, match="ALL_PROXY") as caught,
    ):
        client.cancel("any")
    assert "hunter" not in str(caught.value)


def test_the_as_names_a_socks_proxy_but_not_its_password(site, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://ann:hunter2@{proxy.address}")
    site.start_csp()
    assert not site.start_analytics("https://csp.invalid")
    assert site.analytics.logged().startswith(b"Error: ALL_PROXY must be")
    assert b"hunter" not in site.analytics.logged()


def test_loopback_needs_no_usable_proxy(client, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")
    with crypte.connect(client.profile) as again:
        assert again.tokens()


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("fd00::/8", "[fd12::1]", "[fe12::1]"),
        ("[fd00::]/8", "[fd12::1]", "10.0.0.1"),
        ("[fd00::1]", "[fd00:0::1]:8001", "[fd00::2]"),
        ("[fd00::1]:8001", "[fd00::1]:8001", "[fd00::1]:8002"),
        ("10.0.0.0/8", "10.1.2.3", "11.1.2.3"),
        ("csp", "csp:8001", "mycsp"),
        ("other, .Csp.invalid", "a.csp.invalid", "csp.invalid.test"),
        ("*.csp.invalid", "a.csp.invalid", "acsp.invalid"),
        ("csp.invalid:443", "csp.invalid", "csp.invalid:8001"),
        ("https://csp.invalid", "csp.invalid", "other.invalid"),
    ],
)
def test_no_proxy_covers_what_it_names(monkeypatch, entry, direct, proxied):
    """Nothing is sent."""
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", entry)
    assert proxy_for(httpx.URL(f"https://{direct}")) is None
    assert proxy_for(httpx.URL(f"https://{proxied}")).url == "http://proxy.invalid:3128"
    monkeypatch.setenv("NO_PROXY", f"{entry},*")
    assert proxy_for(httpx.URL(f"https://{proxied}")) is None
