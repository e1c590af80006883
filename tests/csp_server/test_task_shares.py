"""The CSP adds up exactly one run of each task, or refuses."""

from contextlib import closing

import numpy as np
import pytest

import crypte
from crypte_common.mpc.shares import Numbers
from crypte_common.query.plan import TableSet
from crypte_common.wire.orders import Order, Runs, TaskOrder
from crypte_csp.row_shares import MARK_BYTES
from crypte_csp.task_shares import TaskShares
from tests.support.csp_store import CspStore, command, order_for
from tests.support.data import PEOPLE
from tests.support.engine import physical_plan, segment_plan

# Each run has a task, a block and a share.
SHARES = {
    "a": (0, 0, 1),
    "a-again": (0, 0, 10),
    "b": (1, 1, 100),
    "c": (2, 2, 1000),
    "d": (2, 1, 5),
}


def plan_of(country):
    return physical_plan(
        f"SELECT COUNT(*) FROM people WHERE age = 20 AND country = '{country}'", PEOPLE, 30, 1
    )


PLAN = plan_of("Cuba")
SCANNED = segment_plan(PLAN).scanned


@pytest.fixture
def store(tmp_path):
    with closing(CspStore(tmp_path, None)) as store:
        yield store


@pytest.fixture
def add_up(store):
    [binding], shares = PLAN.bindings.values(), TaskShares(store.database, store.vault)
    heading = order_for(store.info).model_dump(exclude={"kind", "segment", "column", "kept"})
    order = Order(**heading, plans=TableSet.of(binding.plan), noise="joint")
    for run, (task, block, share) in SHARES.items():
        opening = TaskOrder(order=order, segment=0, scan=0, task=task, run=run)
        shares.keep(
            opening,
            store.info.id,
            SCANNED,
            10,
            {bytes([block]) * MARK_BYTES},
            Numbers(np.array([share], np.uint64), False),
        )

    def add_up(*runs, rows=30, scan=0, tallies=SCANNED, segment=store.info.id, **changes):
        named = Runs(runs=runs, pieces=(0,) * len(runs), rows=rows)
        changed = order.model_copy(update=changes)
        return shares.add_up(changed, segment, scan, 1, tallies, named).mine.item()

    return add_up


def test_the_named_runs_count_and_serve_once(add_up, store):
    command(store.settings, "rotate")
    assert add_up("a-again", "b", "c") == 1110
    with pytest.raises(crypte.Unavailable):
        add_up("a", "b", "c")


@pytest.mark.parametrize(
    ("runs", "changes"),
    [
        (("a", "a-again", "b"), {}),
        (("a", "a", "b"), {"rows": 20}),
        (("a", "c"), {"rows": 20}),
        (("a", "b"), {}),
        (("a", "b", "unknown"), {"rows": 20}),
        (("a", "b", "c"), {"attempt": "another"}),
        (("a", "b", "c"), {"scan": 1}),
        (("a", "b", "c"), {"segment": "another"}),
        (("a", "b", "c"), {"tallies": segment_plan(plan_of("Peru")).scanned}),
    ],
)
def test_a_gap_a_repeat_or_a_stranger_is_refused(add_up, runs, changes):
    with pytest.raises(crypte.Unavailable, match="lacks its share"):
        add_up(*runs, **changes)


def test_shares_go_with_their_dataset(add_up, store):
    store.datasets.delete("people")
    assert not store.execute("SELECT * FROM task_shares")


def test_two_tasks_that_read_one_block_are_refused(add_up):
    with pytest.raises(crypte.InvalidInput, match="same rows twice"):
        add_up("a", "b", "d")
