"""The `crypte-csp` command."""

from crypte_common.server.commands import run_commands
from crypte_csp.app import Settings, create_app, open_database


def main() -> None:
    run_commands("Crypte's Crypto Service Provider.", Settings, open_database, create_app)


if __name__ == "__main__":
    main()
