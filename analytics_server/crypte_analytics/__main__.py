"""The `crypte-analytics` command."""

from crypte_common.server.start import gc_paused


def main() -> None:
    with gc_paused():
        from crypte_analytics.app import create_app, open_database
        from crypte_analytics.cluster.commands import add_cluster_commands
        from crypte_analytics.commands import add_pair_command, add_store_commands
        from crypte_analytics.csp.passes import wait_until_published
        from crypte_analytics.settings import Settings
        from crypte_common.server.commands import run_commands

    own = add_pair_command, add_store_commands, add_cluster_commands
    run_commands(
        "Crypte's Analytics Server.",
        Settings,
        open_database,
        create_app,
        *own,
        after_new_token=wait_until_published,
    )


if __name__ == "__main__":
    main()
