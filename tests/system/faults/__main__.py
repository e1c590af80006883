"""The long run: `python -m tests.system.faults --faults 1000 --seed 1`."""

import itertools
import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tests.support.servers.deployment import Deployment
from tests.system.faults.changes import ChangingWorld
from tests.system.faults.simulation import Simulation
from tests.system.faults.world import World


def main(
    faults: Annotated[int, typer.Option(help="How many faults to survive in all.")] = 1000,
    kills: Annotated[int | None, typer.Option(help="Default: either server at each step.")] = None,
    every: Annotated[int, typer.Option(help="One fault in this many strikes a store.")] = 8,
    periods: Annotated[bool, typer.Option(help="Strike openings, revisions and drops.")] = False,
    seed: int = 1,
):
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as servers:
        os.environ["XDG_STATE_HOME"] = f"{folder}/client"
        simulation = Simulation(servers, seed, ChangingWorld if periods else World)
        steps = [messages for each in simulation.steps.values() for _, messages in each]
        print(f"{len(steps)} steps, {sum(steps)} messages", flush=True)
        plan = itertools.chain(
            simulation.kills()[:kills], itertools.cycle(simulation.link_faults())
        )
        of_stores, turns = itertools.cycle(simulation.store_faults()), itertools.count(1)
        while simulation.survived.total() < faults:
            simulation.run(next(plan if periods or next(turns) % every else of_stores))
            print(f"\r{simulation.survived.total()} survived", end="", flush=True)
    print(f"; {simulation.missed} more were planned for a message that did not come")
    for kind, count in simulation.survived.most_common():
        print(f"{count:6} {kind}")


typer.run(main)
