"""Nothing seeds or switches off the noise of a running server."""

import os
import re
import shutil

import pytest
from pydantic import ValidationError

from crypte_analytics.settings import Settings as AnalyticsSettings
from crypte_csp.app import Settings as CspSettings
from tests.support.captures import ciphertexts_sent
from tests.support.data import PEOPLE, people
from tests.support.opened_keys import OpenedKeys, signed_words
from tests.support.problems import problem_of
from tests.support.wire import is_release


@pytest.mark.parametrize("settings", [AnalyticsSettings, CspSettings], ids=["analytics", "csp"])
def test_a_server_has_no_setting_for_noise(settings):
    assert not re.search("seed|noise|random|debug|test", " ".join(settings.model_fields))
    with pytest.raises(ValidationError, match="seed\n  Extra inputs"):
        settings(seed=1)


@pytest.mark.parametrize(
    "fields", [{"seed": 1}, {"noise": "none"}, {"noise": None}, {"epsilon": "Infinity"}], ids=str
)
def test_a_query_cannot_choose_to_have_no_noise(servers, fields):
    query = {"sql": "SELECT COUNT(*) FROM anything", "epsilon": "1"} | fields
    reply = servers.analytics.request(
        "POST", "/v1/queries", token=servers.analytics.token, json=query
    )
    assert next(iter(fields)) in problem_of(reply, 422)["detail"]


def test_two_starts_from_one_state_and_seed_draw_different_noise(servers, tmp_path, monkeypatch):
    dataset = servers.new_dataset(PEOPLE, people(30))
    keys, sql = (
        OpenedKeys(servers.csp, dataset),
        f"SELECT COUNT(*) FROM {dataset.name} WHERE age = 20",
    )
    (tmp_path / "sitecustomize.py").write_text(
        "import random, numpy\nrandom.seed(1)\nnumpy.random.seed(1)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    for name in ("PYTHONHASHSEED", "CRYPTE_SEED", "CRYPTE_CSP_SEED", "CRYPTE_ANALYTICS_SEED"):
        monkeypatch.setenv(name, "1")

    def draws_after_a_start():
        for server in (servers.analytics, servers.csp):
            server.kill()
            if not (saved := tmp_path / server.name).exists():
                shutil.copytree(server.folder, saved)
            shutil.rmtree(server.folder)
            shutil.copytree(saved, server.folder)
        servers.start()
        with servers.analytics_to_csp.recording() as messages:
            independent = servers.ask(sql, "0.000000001", noise="independent", id="seeded")
        [[joint]] = servers.ask(sql, "0.000000001", id="seeded-joint").json()["rows"]
        [[answer]], [release] = independent.json()["rows"], filter(is_release, messages)
        masked, *_, mask = keys.slots(*ciphertexts_sent(messages))
        csp_noise = signed_words(release.json()["share"])[0] % 2**64 - masked
        assert abs(csp_noise) < 10**11
        return {mask, csp_noise, answer - csp_noise, joint}

    assert not draws_after_a_start() & draws_after_a_start()
