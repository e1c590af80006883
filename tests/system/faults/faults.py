"""What can go wrong with one message."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.system.faults.steps import Step

KILLS = {"kill the AS": "analytics", "kill the CSP": "csp"}
FULL_DISKS = {"fill the AS's disk": "analytics", "fill the CSP's disk": "csp"}
OF_ANY_MESSAGE = ("drop", "delay", *FULL_DISKS)
# TLS ends a connection on which a frame or a reply comes twice or out of order: that is a drop.
OF_A_REQUEST = ("repeat", "delay past its retry")


@dataclass(frozen=True)
class Fault:
    """One that strikes a store has only a kind."""

    operation: str | None = None
    step: Step | None = None
    nth: int | None = None
    kind: str = ""


class Injection:
    def __init__(self, servers, fault, pause):
        self._servers, self._fault, self._pause = servers, fault, pause
        self._copies, self._held, self._freeing = [], None, None
        self._sender = ThreadPoolExecutor(1)
        self.happened = threading.Event()

    def meet(self, message, step, nth):
        """Whether the message is delivered."""
        if (step, nth) != (self._fault.step, self._fault.nth):
            return True
        match kind := self._fault.kind:
            case "delay":
                time.sleep(self._pause)
            case "repeat":
                self._send_copy(message)
            case "delay past its retry":
                self._held = message
            case _ if kind in KILLS:
                getattr(self._servers, KILLS[kind]).kill()
            case _ if kind in FULL_DISKS:
                (server := getattr(self._servers, FULL_DISKS[kind])).fill_disk()
                self._freeing = threading.Timer(0.1 + 3 * self._pause, server.free_disk)
                self._freeing.start()
        self.happened.set()
        return kind not in ("drop", "delay past its retry")

    def replies_to_copies(self):
        """Call it after the operation: a request that was held back arrives only now."""
        if self._freeing:
            self._freeing.join()
        with self._sender:
            if self._held:
                self._send_copy(self._held)
            return [copy.result() for copy in self._copies]

    def _send_copy(self, message):
        server = getattr(self._servers, self._fault.step.link.rpartition("_")[2])
        token = message.headers.partition(b"Bearer ")[2].split()[0].decode()
        request = message.line.split()
        self._copies.append(
            self._sender.submit(server.request, *request, token=token, content=message.body)
        )
