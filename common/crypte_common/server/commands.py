"""The command line of a server: `serve`, `token`, `certificate` and `fingerprint`."""

import json
import os
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
import uvicorn
from fastapi import FastAPI

from crypte_common.errors import CrypteError, InvalidInput
from crypte_common.model import validating
from crypte_common.mpc.channel import FRAME_LIMIT
from crypte_common.server import tls
from crypte_common.server.access import TokenStore
from crypte_common.server.api import with_problem_for_large_bodies
from crypte_common.server.backups import add_backup_commands
from crypte_common.server.database import Database
from crypte_common.server.logs import log_as_json
from crypte_common.server.monitor import Monitor
from crypte_common.server.settings import ServerSettings
from crypte_common.version import VersionOption
from crypte_common.wire.certificates import fingerprints
from crypte_common.wire.tokens import new_token
from crypte_common.wire.transport import PROTOCOL, PROTOCOL_HEADER

_ATTACHED = "Read settings as a JSON line from stdin, print the URL, and stop when stdin closes."


def run_commands[Settings: ServerSettings](
    summary: str,
    settings_type: type[Settings],
    open_database: Callable[[Settings], Database],
    create_app: Callable[[Settings], FastAPI],
    *own_commands: Callable[[typer.Typer, Callable[[], Settings]], None],
    after_new_token: Callable[[Database], None] = lambda _: None,
) -> None:
    prefix = settings_type.model_config["env_prefix"]
    cli = typer.Typer(
        help=f"{summary} Its settings are environment variables that start with {prefix}.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )

    def load(given: str = "{}") -> Settings:
        with validating(f"settings (variables {prefix}*)"):
            return settings_type(**json.loads(given))

    @cli.callback()
    def options(version: VersionOption = False) -> None:
        pass

    @cli.command()
    def serve(attached: Annotated[bool, typer.Option(help=_ATTACHED)] = False) -> None:
        """Run the server."""
        settings = load(sys.stdin.readline() or "{}") if attached else load()
        _serve(settings, create_app, attached)

    @cli.command()
    def token() -> None:
        """Print a new operator token, and revoke the one that this command printed before."""
        secret, database = new_token(), open_database(load())
        TokenStore(database).install("command", "operator", secret)
        print(secret, flush=True)  # first, since the old one is gone whatever happens next
        after_new_token(database)

    @cli.command()
    def certificate() -> None:
        """Print the TLS certificate, for clients to trust."""
        print(_certificate_file(load()).read_text(), end="")

    @cli.command()
    def fingerprint() -> None:
        """Print the certificate's SHA-256, which owners need for `crypte terms --accept`."""
        print(*fingerprints(_certificate_file(load())), sep="\n")

    add_backup_commands(cli, load, open_database)
    for add_commands in own_commands:
        add_commands(cli, load)
    os.umask(0o077)
    try:
        cli()
    except (CrypteError, OSError) as error:
        sys.exit(f"Error: {error}")


def _certificate_file(settings: ServerSettings) -> Path:
    if (files := tls.identity(settings, renew=False)) is None:
        raise InvalidInput("This server has no certificate: it speaks plain HTTP on loopback.")
    return files[0]


class _DrainingServer(uvicorn.Server):
    """Goes on serving while its work ends, so that callers can still collect their answers."""

    def __init__(self, config: uvicorn.Config, monitor: Monitor) -> None:
        super().__init__(config)
        self._monitor = monitor

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._monitor.drain()
        await super().shutdown(sockets)


def _serve[Settings: ServerSettings](
    settings: Settings, create_app: Callable[[Settings], FastAPI], attached: bool
) -> None:
    certificate, key = tls.identity(settings) or (None, None)
    log_as_json()
    app = create_app(settings)
    config = uvicorn.Config(
        app.state.monitor.watching(with_problem_for_large_bodies(app)),
        log_config=None,
        access_log=False,  # the monitor's line has no path or query string
        lifespan="on",
        ssl_certfile=certificate,
        ssl_keyfile=key,
        ws_max_size=FRAME_LIMIT,
        ws_per_message_deflate=False,  # shares do not compress
        ws_ping_interval=None,  # a ping would wait behind unread frames and drop a healthy link
        timeout_keep_alive=75,  # longer than a client's, so that the client closes first
        timeout_graceful_shutdown=5,
        server_header=False,
        headers=[(PROTOCOL_HEADER, PROTOCOL)],
    )
    server = _DrainingServer(config, app.state.monitor)
    family, *_, address = socket.getaddrinfo(settings.host, settings.port, socket.AF_UNSPEC)[0]
    listener = socket.create_server(address[:2], family=family, backlog=config.backlog)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    print(f"http{'s' if key else ''}://{host}:{listener.getsockname()[1]}", flush=True)
    if attached:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads past the URL
        threading.Thread(target=_stop_with_parent, args=[server], daemon=True).start()
    keep_freed_memory()
    server.run([listener])


def _stop_with_parent(server: uvicorn.Server) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    server.should_exit = True


def keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc stops handing a scan's arrays back to the kernel.

    Faulting them in again took a third of a scan's time. See M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(2**25 - 2**16, np.uint8)
