"""The order in which work runs. Nothing here depends on how long it takes."""

import asyncio
import threading

import pytest

from crypte_analytics.scheduler import Scheduler
from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from tests.support.waiting import PATIENCE


def run(main):
    return asyncio.run(asyncio.wait_for(main(Scheduler()), PATIENCE))


def endless(started, ended):
    started.release()
    try:
        while True:
            checkpoint()
    finally:
        ended.append(True)


async def compute_as(scheduler, token, work):
    with scheduler.serving(token):
        return await scheduler.compute(work)


def test_endless_work_takes_two_threads_lets_others_by_and_ends_when_cancelled():
    started, ended = threading.Semaphore(0), []

    async def main(scheduler):
        flood = [
            asyncio.create_task(compute_as(scheduler, "greedy", lambda: endless(started, ended)))
            for _ in range(100)
        ]
        for _ in range(limits.AT_WORK_PER_TOKEN):
            await asyncio.to_thread(started.acquire)
        assert await compute_as(scheduler, "other", lambda: 7) == 7
        for task in flood:
            task.cancel()
        await asyncio.wait(flood)

    run(main)
    assert len(ended) == limits.AT_WORK_PER_TOKEN


def test_a_leader_that_is_stuck_does_not_stop_the_others():
    def steps():
        for _ in range(300):
            threading.Event().wait(0.001)
            checkpoint()
        return "done"

    async def main(scheduler):
        with scheduler.serving("stuck"):
            return await asyncio.create_task(compute_as(scheduler, "other", steps))

    assert run(main) == "done"


@pytest.mark.parametrize(("traffic", "gets_a_place"), [(0, True), (1, False)])
def test_long_orders_of_many_tokens_leave_the_places_of_short_ones(traffic, gets_a_place):
    async def main(scheduler):
        placed = []

        async def order(token, size):
            with scheduler.serving(token):
                async with scheduler.with_csp(limits.SHORT_TRAFFIC + size):
                    placed.append(token)
                    await asyncio.Event().wait()

        tasks = [asyncio.create_task(order(f"t{n}", 1)) for n in range(20) for _ in range(5)]
        tasks.append(asyncio.create_task(order("last", traffic)))
        await asyncio.sleep(0)
        return placed

    placed = run(main)
    assert ("last" in placed) == gets_a_place
    assert len(placed) == limits.AT_WORK + gets_a_place
    assert placed.count("t0") == limits.AT_WORK_PER_TOKEN
