"""Names for the steps of a protocol, read off the messages on the three links."""

import re
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

LINKS = ("client_to_analytics", "client_to_csp", "analytics_to_csp")
_NAMED_FRAME = re.compile(rb'\{"kind":"([\w ]+)"|\{"(\w+)":')


@dataclass(frozen=True)
class Step:
    link: str
    to_server: bool
    name: str
    is_request: bool


class Steps:
    """Tells `meet` of each message, its step, and how many messages that step has had."""

    def __init__(self, meet):
        self._meet, self._latest, self.seen = meet, {}, Counter()

    @contextmanager
    def following(self, servers):
        with ExitStack() as stack:
            for link in LINKS:
                stack.enter_context(getattr(servers, link).filtering(partial(self._admits, link)))
            yield self

    def _admits(self, link, message):
        is_request = message.to_server and " /v1/" in message.line and "rounds" not in message.line
        step = Step(link, message.to_server, self._name(link, message), is_request)
        self.seen[step] += 1
        return self._meet(message, step, self.seen[step])

    def _name(self, link, message):
        """Frames of bare shares make one step, from one named frame to the next."""
        if message.is_frame:
            way = link, message.connection, message.to_server
            if not (named := _NAMED_FRAME.match(message.body)):
                return f"shares after {self._latest.get(way, 'the start')}"
            self._latest[way] = (named[1] or named[2]).decode()
            return self._latest[way]
        if not message.to_server:
            return f"reply to {self._latest.get((link, message.connection))}"
        request = re.sub(r"\?.*|(?<=/)\w*\d\w*", "", message.line)
        self._latest[link, message.connection] = request
        return request
