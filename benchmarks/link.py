"""Bytes, rounds and time between the servers, over a link of 100 Mbit/s with a 20 ms round trip.

    python -m benchmarks.link [ROWS]

Rounds are the one-way delays that a query waits for, found by adding delay alone.
"""

import queue
import socket
import sys
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from benchmarks.harness import PROGRAMS, forget_cells, loaded, seconds
from benchmarks.processes import Processes

ONE_WAY_SECONDS, BYTES_PER_SECOND = 0.01, 100e6 / 8


class Link:
    """A relay on loopback that counts bytes, and can delay and throttle each direction."""

    def __init__(self, url):
        self.delay, self.rate, self.bytes, self._last = 0, float("inf"), 0, 0
        self._target = urlsplit(url).hostname, urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        _in_background(self._accept)

    def wait_until_quiet(self):
        self._last = time.monotonic()
        while time.monotonic() - self._last < 0.4:
            time.sleep(0.1)

    def _accept(self):
        while True:
            ends = self._listener.accept()[0], socket.create_connection(self._target)
            for source, sink in (ends, ends[::-1]):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _in_background(self._read, source, underway := queue.SimpleQueue())
                _in_background(self._write, sink, underway)

    def _read(self, source, underway):
        free_at = 0
        with suppress(OSError):
            while data := source.recv(2**18):
                self.bytes, self._last = self.bytes + len(data), time.monotonic()
                free_at = max(free_at, self._last) + len(data) / self.rate
                underway.put((free_at + self.delay, data))
        underway.put(None)

    def _write(self, sink, underway):
        with suppress(OSError):
            for due, data in iter(underway.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def _in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


@contextmanager
def linked_servers(**analytics_settings):
    with Processes() as parts:
        link = Link(csp_url := parts.serve("CSP", "csp"))
        url = parts.serve("AS", "analytics", csp_url=link.url, **analytics_settings)
        yield parts.connect(url, csp_url), link


def over_link(client, link, dataset, query, delay=0, rate=float("inf")):
    """Seconds and bytes of a first-time query."""
    forget_cells(dataset)
    link.wait_until_quiet()
    link.delay, link.rate, before = delay, rate, link.bytes
    taken = seconds(client.sql, query.format(dataset.name), epsilon=1)
    link.delay, link.rate = 0, float("inf")
    return taken, link.bytes - before


def main(rows=32_561):
    with linked_servers() as (client, link):
        dataset = loaded(client, "t", rows)
        for name, query in PROGRAMS.items():
            plain, size = over_link(client, link, dataset, query)
            delayed, _ = over_link(client, link, dataset, query, ONE_WAY_SECONDS)
            slow, _ = over_link(client, link, dataset, query, ONE_WAY_SECONDS, BYTES_PER_SECOND)
            rounds = (delayed - plain) / ONE_WAY_SECONDS
            print(f"{name}, {rows:,} rows: {size / 1e6:.2f} MB, {rounds:.0f} rounds, {slow:.2f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
