"""An owner who lies, and is shown what the AS sees, learns nothing and bends no sensitivity."""

import pytest

import crypte
from tests.support.data import EXACT, PEOPLE, people
from tests.support.forger import Forger
from tests.support.wire import starts_block


def checks(dataset):
    dataset.count().explain(epsilon=1)
    return {upload.id: upload.check for upload in dataset.uploads()}


def test_three_jobs_in_one_row_cannot_make_a_halved_cell_negative(servers):
    schema = {"columns": {"sex": {"values": ["F", "M"]}, "job": {"range": [0, 7]}}}
    dataset = servers.new_dataset(schema, [{"sex": "F", "job": 5}] * 4500)
    forger = Forger(servers, dataset, [{"sex": "M", "job": 7}])
    forger.planes[forger.columns["job"]][[1, 2, 4, 7]] ^= 1
    forger.send()

    assert checks(dataset)[forger.id] == "failed"
    few = dataset.filter(crypte.col("job") < 2)
    assert [count for *_, count in few.group_by_count("sex", "job").laplace(EXACT).rows] == [0] * 4


def test_three_values_in_one_row_cannot_add_up_past_the_bounds(servers):
    schema = {"columns": {"x": {"values": [0, 511, 512, 1]}, "y": {"boolean": True}}}
    dataset = servers.new_dataset(schema)
    forger = Forger(servers, dataset, [{"x": 1, "y": True}])
    forger.planes[forger.columns["x"]] ^= 1
    forger.send()

    assert checks(dataset) == {forger.id: "failed"}
    assert (
        servers.client.sql(f"SELECT SUM(x) FROM {dataset.name} WHERE y", epsilon=EXACT).value == 0
    )


@pytest.mark.parametrize(
    "copied", [["last_part"], ["totals", "proof"], ["last_part", "totals", "proof"]]
)
@pytest.mark.parametrize("guess", [21, 22])
def test_the_verdict_on_a_copied_request_does_not_depend_on_the_guess(servers, copied, guess):
    dataset = servers.new_dataset({"columns": {"age": {"range": [20, 25]}}}, budget=1)
    vera, mallory = (servers.client.create_token(n, "owner", [dataset.name]).token for n in "vm")
    victim = Forger(servers, dataset, [{"age": 21}], vera)
    refused = victim.request()

    forger = Forger(servers, dataset, [{"age": guess}], mallory)
    forger.id, forger.salt = victim.id, victim.salt
    forger.send(**{field: getattr(refused, field) for field in copied})

    assert checks(dataset) == {victim.id: "failed"}
    assert "disagree" not in dataset.uploads()[0].fault  # no verdict was opened


def test_the_csp_is_not_told_who_sent_an_upload(servers):
    dataset = servers.new_dataset(PEOPLE, budget=1)
    with servers.analytics_to_csp.recording() as messages:
        token = servers.client.create_token("Vera Victim", "owner", [dataset.name]).token
        for _ in range(2):
            servers.connect(token).dataset(dataset.name).upload(people(1))
        checks(dataset)

    assert not any(b"Vera" in message.content for message in messages)
    [block] = filter(starts_block, messages)
    assert len({seal["sender"] for seal in block.json()["seals"]}) == 2


def test_an_index_is_refused_under_person_for_free(servers):
    schema = PEOPLE | {"person": {"id": "id", "max_rows": 2}}
    dataset = servers.client.create_dataset("capped", schema, budget=2, delta=1e-6, key_bits=2048)
    dataset.upload([row | {"id": 1} for row in people(2)])

    with pytest.raises(crypte.InvalidInput, match="under `person`"):
        dataset.create_index("country", epsilon=1, delta=1e-7)
    assert dataset.budget().spent == 0
