"""The commands `scheduler` and `worker`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from crypte_analytics.settings import ClusterSettings
from crypte_common.errors import InvalidInput, missing_extra
from crypte_common.model import validating
from crypte_common.server.logs import log_as_json
from crypte_common.server.start import gc_paused

_TASKS = "How many tasks to run at once. They share one core, and hide each other's round trips."
_PORT = "Where the scheduler fetches results. 0 picks a free one."


def add_cluster_commands(cli: typer.Typer, _: object) -> None:
    @cli.command()
    def scheduler() -> None:
        """Run the cluster's scheduler. It makes the cluster's key, if there is none."""
        settings = _start()
        with needing_dask():
            from crypte_analytics.cluster.nodes import run_scheduler
        run_scheduler(settings)

    @cli.command()
    def worker(
        tasks: Annotated[int, typer.Option(min=1, max=4, help=_TASKS)] = 2,
        port: Annotated[int, typer.Option(min=0, max=65535, help=_PORT)] = 0,
    ) -> None:
        """Run a worker of the cluster. Start one for each core."""
        settings = _start()
        with needing_dask():
            from crypte_analytics.cluster.nodes import run_worker
        run_worker(settings, tasks, port)


@contextmanager
def needing_dask() -> Iterator[None]:
    try:
        with gc_paused():
            yield
    except ImportError:
        raise missing_extra("A cluster", "dask") from None


def _start() -> ClusterSettings:
    with validating("settings (variables CRYPTE_ANALYTICS_*)"):
        settings = ClusterSettings()
    if not settings.scheduler:
        raise InvalidInput("Set CRYPTE_ANALYTICS_SCHEDULER to the scheduler's tls://HOST:PORT.")
    log_as_json()  # before Dask is imported, which would otherwise log in its own way
    return settings
