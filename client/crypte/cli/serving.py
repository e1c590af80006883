"""The commands that start servers on this machine."""

import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from crypte.cli.common import note
lazy from crypte.demo import run_demo
lazy from crypte.sandbox.lasting import lasting_servers

_Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="By default the folder's last. 0 picks a free one."),
]


def demo() -> None:
    """Run two servers, three owners and an analyst on a made-up census."""
    run_demo()


def up(
    folder: Annotated[Path, typer.Argument(help="Keeps the servers' state.")] = Path(
        "crypte-state"
    ),
    analytics_port: _Port = None,
    csp_port: _Port = None,
) -> None:
    """Run both servers on loopback until Ctrl-C, and write a profile that reaches them."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    path, signals = folder.resolve() / "profile.toml", list[int]()
    with lasting_servers(path, analytics_port, csp_port) as profile, suppress(KeyboardInterrupt):
        # A signal that comes just before a sleep does not cut it short.
        signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
        note(f"Analytics Server: {profile.analytics_url}   CSP: {profile.csp_url}")
        note(f"The console is at the first address. Sign in with the `token` in {path}.")
        note("Ctrl-C stops both. In another terminal, run:")
        print(f"export CRYPTE_PROFILE={shlex.quote(str(path))}", flush=True)
        while not signals:
            time.sleep(0.2)
