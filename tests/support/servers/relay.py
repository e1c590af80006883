"""A TCP relay on loopback that records what passes, and can hold or drop a chosen message."""

import itertools
import socket
import threading
from contextlib import contextmanager, suppress

from tests.support.waiting import PATIENCE
from tests.support.wire import Decoder


class Trap:
    """Stops the `nth` matching message, and with it that direction of its connection."""

    def __init__(self, matches, nth):
        self._matches, self._nth, self._seen = matches, nth, itertools.count(1)
        self._caught, self._decided = threading.Event(), threading.Event()
        self._passes, self.message = True, None

    def wait(self):
        assert self._caught.wait(PATIENCE), "the expected message never came"
        return self.message

    def drop(self):
        """Cut the connection instead of delivering the message. May be called ahead of it."""
        self._passes = False
        self._decided.set()

    def let_go(self):
        self._decided.set()

    def admits(self, message):
        if not (self._matches(message) and next(self._seen) == self._nth):
            return True
        self.message = message
        self._caught.set()
        self._decided.wait()
        return self._passes


class Relay:
    """Keeps its address while the server behind it restarts on another port."""

    def __init__(self, server):
        self._server, self._filters, self._records = server, (), ()
        self._rewritten = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        _in_background(self._accept)

    @contextmanager
    def recording(self):
        """A message is recorded before it is delivered, so a reply implies a complete record."""
        record = []
        self._records += (record,)
        try:
            yield record
        finally:
            self._records = tuple(each for each in self._records if each is not record)

    @contextmanager
    def filtering(self, admits):
        """`admits` sees each message first, and cuts its connection by returning False."""
        self._filters += (admits,)
        try:
            yield
        finally:
            self._filters = tuple(each for each in self._filters if each is not admits)

    @contextmanager
    def rewriting(self, old, new):
        """In all that passes, either way."""
        self._rewritten = old, new
        try:
            yield
        finally:
            self._rewritten = None

    @contextmanager
    def holding(self, matches, nth=1):
        trap = Trap(matches, nth)
        try:
            with self.filtering(trap.admits):
                yield trap
        finally:
            trap.let_go()

    @contextmanager
    def dropping(self, matches):
        with self.holding(matches) as trap:
            trap.drop()
            yield trap
            trap.wait()

    def close(self):
        _cut(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            for number in itertools.count():
                _in_background(self._serve, self._listener.accept()[0], number)

    def _serve(self, near, number):
        with near, suppress(OSError):
            if (port := self._server.port) is None:  # a dead server's port may be anyone's by now
                return
            with socket.create_connection(("127.0.0.1", port)) as far:
                replies = _in_background(self._pump, far, near, Decoder(number, to_server=False))
                self._pump(near, far, Decoder(number, to_server=True))
                replies.join()

    def _pump(self, source, sink, decoder):
        try:
            with suppress(OSError):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while (data := source.recv(2**18)) and all(map(self._admits, decoder.feed(data))):
                    sink.sendall(data.replace(*self._rewritten) if self._rewritten else data)
        finally:
            _cut(source)
            _cut(sink)

    def _admits(self, message):
        for record in self._records:
            record.append(message)
        return all(admits(message) for admits in self._filters)


def _cut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
