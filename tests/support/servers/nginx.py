"""A throwaway nginx on loopback, with the limits that it has by default."""

import socket
import subprocess
from contextlib import contextmanager

from tests.support.programs import installed
from tests.support.waiting import PATIENCE, eventually

_MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include site.conf;
}
"""


@contextmanager
def running_nginx(folder, site):
    """`site` is a server block that listens on ADDRESS. Gives the port that it got."""
    program = installed("nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "nginx.conf").write_text(_MAIN)
    (folder / "site.conf").write_text(site.replace("ADDRESS", f"127.0.0.1:{port}"))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            # It writes this file once it listens.
            assert eventually(lambda: (folder / "nginx.pid").exists() or nginx.poll() is not None)
            assert nginx.poll() is None
            yield port
        finally:
            nginx.terminate()
            nginx.wait(PATIENCE)
