"""Turns one direction of a TCP stream into HTTP messages and unmasked WebSocket frames."""

import json
from dataclasses import dataclass

import httptools
from websockets.frames import DATA_OPCODES, Frame
from websockets.streams import StreamReader


@dataclass(frozen=True, repr=False)
class Message:
    connection: int
    to_server: bool
    line: str  # "PUT /v1/...", a status such as "200", or "frame"
    headers: bytes
    body: bytes

    def __repr__(self):
        return f"<{'to' if self.to_server else 'from'} server: {self.line}, {len(self.body)} bytes>"

    @property
    def content(self):
        return b"\n".join([self.line.encode(), self.headers, self.body])

    @property
    def is_frame(self):
        return self.line == "frame"

    def has_field(self, name):
        return self.body.startswith(b"{") and f'"{name}":'.encode() in self.body

    def json(self):
        return json.loads(self.body)


def is_order(message):
    """A look for an earlier release carries an order too, but has nothing carried out."""
    is_look = message.line == "POST /v1/releases/earlier"
    return message.to_server and message.has_field("query_id") and not is_look


def is_release(message):
    return not message.to_server and message.has_field("share")


def says(kind):
    """Matches a message of the dialogue that has no other field."""
    return lambda message: message.body == b'{"kind":"%s"}' % kind.encode()


def starts_block(message):
    """The frame with which the AS names the next block of a scan."""
    return message.is_frame and message.has_field("seals")


class Decoder:
    def __init__(self, connection, to_server):
        self._origin, self._to_server = (connection, to_server), to_server
        kind = httptools.HttpRequestParser if to_server else httptools.HttpResponseParser
        self._http, self._frames, self._complete = kind(self), None, []

    def feed(self, data):
        """The messages that `data` completes."""
        if self._frames is None:
            try:
                self._http.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                self._stream, data = StreamReader(), data[upgrade.args[0] :]
                self._frames = self._parse_frames()
        if self._frames is not None:
            self._stream.feed_data(data)
            next(self._frames)
        complete, self._complete = self._complete, []
        return complete

    def _parse_frames(self):
        while True:
            frame = yield from Frame.parse(self._stream.read_exact, mask=self._to_server)
            line = "frame" if frame.opcode in DATA_OPCODES else frame.opcode.name
            self._complete.append(Message(*self._origin, line, b"", bytes(frame.data)))

    def on_message_begin(self):
        self._url, self._headers, self._body = b"", b"", bytearray()

    def on_url(self, url):
        self._url += url

    def on_header(self, name, value):
        self._headers += name.lower() + b": " + value + b"\n"

    def on_body(self, body):
        self._body += body

    def on_message_complete(self):
        if self._to_server:
            line = (self._http.get_method() + b" " + self._url).decode()
        else:
            line = str(self._http.get_status_code())
        self._complete.append(Message(*self._origin, line, self._headers, bytes(self._body)))
