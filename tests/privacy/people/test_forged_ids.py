"""Owners who lie about ids. A list out of order is set aside, and harms no other upload."""

import numpy as np
import pytest

from tests.support.data import EXACT
from tests.support.forger import Forger
from tests.support.linking import LAST_ID
from tests.support.problems import problem_of

BY_WARD = "SELECT ward, COUNT(*), COUNT(DISTINCT patient) FROM {} GROUP BY ward"


def patients(ward, *numbers):
    return [{"patient": f"p{number}", "ward": ward} for number in numbers]


def by_ward(servers, dataset):
    rows = servers.client.sql(BY_WARD.format(dataset.name), epsilon=EXACT).rows
    return {ward: (count, distinct) for ward, count, distinct in rows if count}


def a_repeated_id(forger):
    forger.ids = forger.ids[[0, 0]]


def ids_that_fall(forger):
    forger.ids = forger.ids[::-1]


def a_blank_before_a_real_row(forger):
    forger.planes = forger.planes << 1


def test_a_bad_list_is_set_aside_and_takes_nothing_from_the_people_that_it_names(servers, schemas):
    dataset, forged = servers.new_dataset(schemas[0]), set()
    for forge in (a_repeated_id, ids_that_fall, a_blank_before_a_real_row):
        forge(forger := Forger(servers, dataset, patients(3, 1, 2)))
        forger.send()
        forged.add(forger.id)
        dataset.upload(patients(len(forged) - 1, 1, 2), again=True)
    assert by_ward(servers, dataset) == {0: (2, 2), 1: (2, 2)}
    faults = {each.id: each.fault for each in dataset.uploads() if each.check != "passed"}
    assert faults.keys() == forged
    assert all("ids do not rise" in fault for fault in faults.values())


def test_borrowed_and_extreme_ids_pass_and_get_no_more_than_the_cap(servers, schemas):
    """So the verdict does not tell a liar whether a victim is there."""
    dataset = servers.new_dataset(schemas[0], patients(0, 1))
    Forger(servers, dataset, patients(1, 1, 1, 2, 2)).send()
    for _ in range(2):
        forger = Forger(servers, dataset, patients(2, 1, 1, 2))
        forger.ids = np.array([0, LAST_ID], np.uint64)
        forger.send()
    assert by_ward(servers, dataset) == {0: (1, 1), 1: (3, 2), 2: (4, 2)}
    assert {each.check for each in dataset.uploads()} == {"passed"}


@pytest.mark.parametrize("count", [0, 1, 3])
def test_an_upload_needs_one_id_for_each_person(servers, schemas, count):
    """Without ids, its rows would escape the cap, and bar every count of people."""
    dataset = servers.new_dataset(schemas[0])
    forger = Forger(servers, dataset, patients(0, 1, 2))
    forger.ids = np.arange(count, dtype=np.uint64)
    path, body = f"/v1/datasets/{dataset.name}/uploads/forged", forger.request().model_dump_json()
    reply = servers.analytics.request("PUT", path, token=forger.token, content=body)
    assert "one masked id for each person" in problem_of(reply, 422)["detail"]
    assert not dataset.uploads()
