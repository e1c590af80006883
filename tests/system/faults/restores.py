"""Faults of the stores: either server, or both, go back to backups from amid a run of work."""

import tempfile
from pathlib import Path

import crypte
from tests.support.servers.restoring import back_up, mirror_of, recover, restore

RESTORES = {
    "restore the AS": ("analytics",),
    "restore the CSP": ("csp",),
    "restore both": ("analytics", "csp"),
}
_WORK = ("upload", "withdrawal", "replacement", "totals, independent", "scan, joint")
_STEPS = 5


def go_back(servers, world, random, kind):
    """Users then do what they are told, and nothing else."""
    victims = {getattr(servers, name): random.randrange(_STEPS) for name in RESTORES[kind]}
    with tempfile.TemporaryDirectory() as folder:
        backups, withdrawn = {}, []
        for step in range(_STEPS):
            act, _ = world.prepare(random.choice(_WORK))
            for server in (server for server, moment in victims.items() if moment == step):
                backups[server] = back_up(server, Path(folder))
            withdrawn.append(set(world.withdrawn))
            act()
        export = random.choice([None, world.dataset.ledger().model_dump_json()])
        for server, backup in backups.items():
            restore(server, backup)
    servers.start()

    # What neither server can know is left to the owner's client.
    known = withdrawn[max(victims.values())] if len(victims) == 2 else world.withdrawn
    assert not known & world.counting_at_the_server()
    world.dataset.uploads()
    assert not world.withdrawn & world.counting_at_the_server()

    if world.dataset.lost_uploads():
        assert "crypte lost" in _refusal(world) or len(victims) == 2
    world.repair_uploads(may_vanish=len(victims) == 2)
    if world.has_budget_come_back():
        assert "crypte-csp recover" in _refusal(world)
        recover(servers.csp, mirror_of(servers.analytics))
    if world.has_budget_come_back():
        assert len(victims) == 2
        assert "--accept-restore" in _refusal(world)
        if export:
            recover(servers.csp, export)
        else:
            world.accept_restore()


def _refusal(world):
    try:
        world.prepare("totals, joint")[0]()
    except crypte.Conflict as refusal:
        return str(refusal)
    raise AssertionError("A dataset that should be stopped has answered.")
