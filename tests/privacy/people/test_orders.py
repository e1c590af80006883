"""The CSP links and reads only what pays. Each test alters a join that the AS really ordered."""

import json
from itertools import takewhile
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

from crypte_common.accounting.chain import Head
from crypte_common.wire.transport import PROTOCOL, PROTOCOL_HEADER
from tests.support.captures import empty_the_pool
from tests.support.data import PEOPLE, people
from tests.support.wire import is_order

pytestmark = pytest.mark.slow

JOINED = (
    "SELECT COUNT(*) FROM ordered v JOIN matched d ON v.patient = d.patient AND d.period = 'p1' "
    "WHERE v.period <= 'p2'"
)


@pytest.fixture(scope="module")
def sent(shared_servers, schemas):
    servers, datasets = shared_servers, {}
    for name, schema in zip(
        ("ordered", "matched", "bystander"), (*schemas, schemas[1]), strict=True
    ):
        datasets[name] = dataset = servers.client.create_dataset(
            name, schema, budget=10, key_bits=2048, period="p1"
        )
    for name, period in (("ordered", "p2"), ("ordered", "p3"), ("matched", "p2")):
        datasets[name].open_period(period)
    for dataset in datasets.values():
        for period in dataset.info().open_periods:
            dataset.upload({"patient": "p1", "ward": 1}, period=period, again=True)
    frames = empty_the_pool(servers, servers.new_dataset(PEOPLE, people(1)))
    with servers.analytics_to_csp.recording() as messages:
        servers.client.sql(JOINED, epsilon=1)
    link, order = filter(is_order, messages)
    return SimpleNamespace(
        datasets=datasets,
        base_ots=[each.body for each in takewhile(lambda x: not x.has_field("kind"), frames)],
        link=link.json(),
        order=order.json() | {"query_id": "again", "attempt": "again"},
        listings=[m.json() for m in messages[messages.index(link) :] if m.has_field("arrivals")],
    )


@pytest.fixture
def reply_to(servers, sent):
    """The CSP's acceptance of the last message, or its refusal. No ledger may move."""

    def exchange(*messages):
        url = f"ws://127.0.0.1:{servers.csp.port}/v1/rounds"
        bearer = {"Authorization": f"Bearer {servers.credential}", PROTOCOL_HEADER: PROTOCOL}
        with connect(url, additional_headers=bearer, proxy=None, close_timeout=0) as websocket:
            for frame in (*sent.base_ots, *(json.dumps(each).encode() for each in messages)):
                websocket.send(frame)
            for frame in websocket:
                if isinstance(frame, str):
                    return json.loads(frame)["detail"]
                if frame == b'{"kind":"accepted"}' and len(messages) == 1:
                    return "accepted"

    before = list(map(servers.charges, sent.datasets.values()))
    yield exchange
    assert list(map(servers.charges, sent.datasets.values())) == before


def joining(sent, **changes):
    return {"joined": sent.order["joined"] | changes}


def bystander(sent):
    info = sent.datasets["bystander"].info()
    head = dict(Head.start(info.id))
    return {"dataset": info.name, "dataset_id": info.id, "edition": info.edition, "head": head}


ALTERATIONS = {
    "none": (lambda sent: {}, "accepted"),
    "no joined dataset": (lambda sent: {"joined": None}, "not name the dataset"),
    "another dataset": (lambda sent: joining(sent, **bystander(sent)), "not name the dataset"),
    "another's id": (
        lambda sent: joining(sent, **bystander(sent) | {"dataset": "matched"}),
        "matched",
    ),
    "another joined period": (lambda sent: joining(sent, periods=["p2"]), "not name the period"),
    "two joined periods": (lambda sent: joining(sent, periods=["p1", "p2"]), "Invalid message"),
    "a period more": (lambda sent: {"periods": ["p1", "p2", "p3"]}, "links more periods"),
    "a period fewer": (lambda sent: {"periods": ["p1"]}, "does not pay"),
    "a period called empty": (lambda sent: {"empty": ["p2"]}, "links more periods"),
    "rows that are not linked": (
        lambda sent: {"segments": [each | {"link": None} for each in sent.order["segments"]]},
        "routes do not fit",
    ),
}


@pytest.mark.parametrize("case", ALTERATIONS)
def test_an_order_must_name_just_what_its_plan_joins_and_reads(sent, reply_to, case):
    alter, reply = ALTERATIONS[case]
    order = sent.order | alter(sent)
    assert reply in reply_to(order)
    assert reply in reply_to(sent.link | {"order": order})


def test_only_uploads_that_pay_are_linked_and_each_only_once(sent, reply_to):
    link, left, right = sent.link | {"order": sent.order}, sent.listings[0], sent.listings[-1]
    other = {"dataset_id": bystander(sent)["dataset_id"]}
    for unpaid in (left | {"period": "p3"}, right | {"period": "p2"}, right | other):
        assert "may not read" in reply_to(link, unpaid)
    assert "same rows twice" in reply_to(link, left, left)
