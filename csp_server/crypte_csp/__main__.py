"""The `crypte-csp` command."""

from crypte_common.server.start import gc_paused


def main() -> None:
    with gc_paused():
        from crypte_common.server.commands import run_commands
        from crypte_csp.app import Settings, create_app, open_database
        from crypte_csp.commands import add_store_commands

    run_commands(
        "Crypte's Crypto Service Provider.", Settings, open_database, create_app, add_store_commands
    )


if __name__ == "__main__":
    main()
