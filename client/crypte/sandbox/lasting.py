"""Local servers that come back at the addresses, and with the tokens, of their last profile."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from crypte.connection.modes import Blocking
from crypte.connection.profile import Profile, load_profile
from crypte.connection.session import Session
from crypte.sandbox.servers import running_servers
from crypte_common.errors import Unauthenticated


@contextmanager
def lasting_servers(
    path: Path, analytics_port: int | None, csp_port: int | None
) -> Iterator[Profile]:
    """They keep their state in the folder of the profile at `path`, which is written anew."""
    last = load_profile(path, {}) if path.is_file() else Profile()
    ports = _port(analytics_port, last.analytics_url), _port(csp_port, last.csp_url)
    with ExitStack() as stack:
        tokens = last.token, last.csp_token
        profile = stack.enter_context(running_servers(path.parent, ports, tokens))
        if any(tokens) and not _is_operator(profile):  # a revoked token stays revoked
            stack.close()
            profile = stack.enter_context(running_servers(path.parent, ports))
        profile.save(path)
        yield profile


def _port(chosen: int | None, last_url: str | None) -> int:
    return (httpx.URL(last_url or "").port or 0) if chosen is None else chosen


def _is_operator(profile: Profile) -> bool:
    session = Session(profile, mode := Blocking())
    try:
        servers = session.analytics, session.csp
        return all(mode.run(session.own_token(each)).role == "operator" for each in servers)
    except Unauthenticated:
        return False
    finally:
        mode.run(mode.close())
