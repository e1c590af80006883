"""The manual's commands for backup and restore under compose, replayed as processes."""

import os
import re
import shlex
import subprocess
from contextlib import closing

import pytest
from sqlalchemy import make_url

import crypte
from crypte_common.server.row_store import RowStore
from tests.docs.test_deployment import COUNT_MEN, MEN, ROOT, ROWS, Replay, run_profile_script
from tests.support.csp_store import CspStore, order_for
from tests.support.data import EXACT, PEOPLE

pytestmark = pytest.mark.slow

IN_A_CONTAINER = re.compile(r"docker compose (?:exec -T|run --rm -T --no-deps) (\S+) ")


def recipes(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"## {heading}\n")[2].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[-2:]


def follow(recipe, folder, environment_of, mounts):
    """The test itself stops and starts the servers."""

    def as_a_process(match):
        variables = (f"{key}={value}" for key, value in environment_of(match[1]).items())
        return f"env -i {shlex.join(variables)} "

    for target, volume in mounts.items():
        recipe = recipe.replace(f" {target}", f" {volume}")
    script = IN_A_CONTAINER.sub(as_a_process, re.sub(r"docker compose (stop|up) .*", "", recipe))
    assert "docker compose" not in script
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def test_both_servers_come_back_in_an_old_volume_and_in_a_new_one(tmp_path):
    replay, (backup, restore) = Replay(tmp_path), recipes("storage.md", "Backups under compose")

    def on_both(recipe):
        secretless = "".join(line for line in recipe.splitlines(True) if "secret" not in line)
        for name, own in (("csp", recipe), ("analytics", secretless.replace("csp", "analytics"))):
            follow(own, tmp_path, replay.environment, {"/state": tmp_path / name})

    def connect():
        profile = run_profile_script(tmp_path, replay.docker_script()).stdout.strip()
        return crypte.connect(profile, receipts_dir=tmp_path / "receipts")

    try:
        replay.up()
        with connect() as client:
            client.create_dataset("people", PEOPLE, budget=EXACT, key_bits=2048).upload(ROWS)
        on_both(backup)
        replay.down()
        (tmp_path / "csp").rename(tmp_path / "lost")
        (tmp_path / "csp").mkdir()
        on_both(restore)
        replay.up()
        with connect() as client:
            assert client.sql(COUNT_MEN, epsilon=EXACT).value == MEN
    finally:
        replay.down()
    assert (tmp_path / "analytics" / "analytics.db.old").exists()
    assert (tmp_path / "csp-monday").stat().st_mode & 0o077 == 0


def test_a_side_of_the_cluster_comes_back_in_new_volumes(postgres, tmp_path):
    backup, restore = recipes("scaling.md", "Compose")
    urls = {age: postgres.new_database() for age in ("old", "new")}

    def opened(age):
        return closing(CspStore(tmp_path / "state", urls[age], rows_url=str(tmp_path / age)))

    def follow_on(age, recipe):
        url = make_url(urls[age])
        place = {"PGHOST": url.host, "PGPORT": url.port, "PGDATABASE": url.database}
        variables = place | {"PGPASSWORD": url.password, "PATH": os.environ["PATH"]}
        recipe = recipe.replace("--dbname=crypte", f"--dbname={url.database}")
        follow(recipe, tmp_path, lambda _: variables, {"/rows": tmp_path / age})

    with opened("old") as store:
        RowStore(store.database, store.settings)
        store.release(order_for(store.info))
        follow_on("old", backup)
    (tmp_path / "new").mkdir()
    follow_on("new", restore)
    with opened("new") as store:
        RowStore(store.database, store.settings)  # refuses any but its own row store
        assert store.export().budget.spent == 1
