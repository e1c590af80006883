"""Runs operations against real servers with one fault each, and audits the outcome."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from random import Random

import crypte
from tests.support.wire import is_release
from tests.system.faults.faults import KILLS, OF_A_REQUEST, OF_ANY_MESSAGE, Fault, Injection
from tests.system.faults.restores import RESTORES, go_back
from tests.system.faults.steps import Steps
from tests.system.faults.world import World

_FAULTS_PER_DATASET = 50  # keeps the audits short
_TRIES = 30  # of a user who is told that a server is down; only so that a broken run ends

# Faults that strike a store and no message. Each is called with (servers, world, random, kind),
# and leaves the servers running and repaired.
OF_A_STORE = dict.fromkeys(RESTORES, go_back)


class Simulation:
    def __init__(self, servers, seed, world=World):
        self._servers, self._random = servers, Random(seed)
        self._world = world(servers, self._random)
        self.survived, self.missed = Counter(), 0
        self.steps = {operation: self._rehearse(operation) for operation in world.OPERATIONS}

    def kills(self):
        """Of either server at each step, in a seeded order."""
        return self._shuffled(
            Fault(operation, step, self._random.randint(1, messages), kind)
            for operation, steps in self.steps.items()
            for step, messages in steps
            for kind in KILLS
        )

    def link_faults(self):
        """Each kind on each message, in a seeded order that reaches every step first."""
        first, others = [], []
        for operation, steps in self.steps.items():
            for step, messages in steps:
                for kind in OF_ANY_MESSAGE + OF_A_REQUEST * step.is_request:
                    one, *rest = self._shuffled(
                        Fault(operation, step, nth + 1, kind) for nth in range(messages)
                    )
                    first.append(one)
                    others += rest
        return self._shuffled(first) + self._shuffled(others)

    def store_faults(self):
        return self._shuffled(Fault(kind=kind) for kind in OF_A_STORE)

    def run(self, fault):
        servers = self._servers.analytics, self._servers.csp
        logged = [len(server.logged()) for server in servers]
        try:
            happened = (self._run_on_store if fault.kind in OF_A_STORE else self._run)(fault)
            self._world.audit()
            for server, start in zip(servers, logged, strict=True):
                assert b"Traceback" not in (log := server.logged()[start:]), log.decode()
        except Exception as error:
            error.add_note(f"The fault was {fault}.")
            raise
        if not happened:
            self.missed += 1
            return
        self.survived[fault.kind] += 1
        if self.survived.total() % _FAULTS_PER_DATASET == 0:
            self._world = type(self._world)(self._servers, self._random)
            self._world.audit()

    def _rehearse(self, operation):
        self._world.audit()
        act, _ = self._world.prepare(operation)
        with Steps(lambda *_: True).following(self._servers) as steps:
            act()
        return sorted(steps.seen.items(), key=repr)  # the two directions race

    def _run_on_store(self, fault):
        OF_A_STORE[fault.kind](self._servers, self._world, self._random, fault.kind)
        return True

    def _run(self, fault):
        servers, (act, query_id) = self._servers, self._world.prepare(fault.operation)
        injection = Injection(servers, fault, pause=self._random.uniform(0.001, 0.1))
        releases, uncharged = [], []
        dataset_id = self._world.dataset.info().id

        def meet(message, step, nth):
            if is_release(message):
                releases.append(message.json())
                charge = "SELECT 1 FROM ledger WHERE dataset_id = ? AND query_id = ?"
                if not servers.csp.select(charge, dataset_id, query_id):
                    uncharged.append(message)
            return injection.meet(message, step, nth)

        with ThreadPoolExecutor(1) as user, Steps(meet).following(servers):
            acting = user.submit(_persisting, act)
            while wait([acting], timeout=0.05).not_done:
                if injection.happened.is_set():
                    servers.start()  # as a supervisor would, with no repair
        answer = acting.result()
        servers.start()

        for reply in injection.replies_to_copies():
            assert reply.status_code in (200, 204, 409), reply.text
            if "share" in (fields := json.loads(reply.content or "{}")):
                releases.append(fields)
            if "columns" in fields:
                assert fields["rows"] == answer
        assert not uncharged
        if query_id:
            assert act() == answer
            assert len({release["share"] for release in releases}) == 1
        return injection.happened.is_set()

    def _shuffled(self, faults):
        self._random.shuffle(faults := list(faults))
        return faults


def _persisting(act):
    for _ in range(_TRIES):
        with suppress(crypte.Unavailable):
            return act()
    return act()
