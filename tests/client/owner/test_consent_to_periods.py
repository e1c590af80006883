"""Terms and confirmed keys, where periods open and the schema is revised."""

import json
from contextlib import ExitStack

import pytest

from tests.client.owner import test_consent
from tests.client.owner.test_consent import LETTERS, ROWS, as_the_operators_user, refusal, shown

invited, remote = test_consent.invited, test_consent.remote


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with ExitStack() as stack:
        yield test_consent.Secured(tmp_path_factory.mktemp("secured"), stack)


@pytest.fixture
def create():
    name = f"quarterly{next(test_consent._numbers)}"

    def made(operator, *later, schema=LETTERS, **options):
        options = {"budget": 2, "period": "Q1", "key_bits": 2048} | options
        with as_the_operators_user():
            dataset = operator.create_dataset(name, schema, **options)
            for period in later:
                dataset.open_period(period)
        return dataset

    return made


def test_without_a_lifetime_budget_the_figure_grows(client, create):
    dataset = create(client, "Q2", "Q3", delta="1e-6")
    dataset.drop_period("Q1")  # its answers are out, so it still counts
    text = str(dataset.terms())
    for fact in (
        "epsilon 2 and delta 0.000001 in each period.",
        "for each row and period",
        "grows with each period: with today's 3 periods it is up to epsilon 6 and delta 0.000003.",
        "can raise that epsilon to 18.",
        "may give such a person away",
    ):
        assert fact in text


def test_a_lifetime_budget_caps_epsilon_but_not_delta(client, create):
    people = LETTERS | {"person": {"id": "who", "max_rows": 2}}
    text = str(create(client, "Q2", schema=people, delta="1e-6", lifetime_budget=3).terms())
    assert "for each person and period" in text
    assert "all of one person's rows at one owner in one period" in text
    assert "with one owner and id in each, is protected at epsilon 3, the lifetime budget." in text
    assert "with today's 2 periods it is 0.000002." in text
    assert "away" not in text


def test_a_new_period_is_announced_once_and_stops_nothing(client, create, invited, caplog):
    owner = invited(client, dataset := create(client, budget=50))
    assert "by name" in refusal(owner.upload, ROWS)
    owner.accept_terms(epsilon=50)
    dataset.open_period("Q2")
    dataset.drop_period("Q1")
    owner.upload(ROWS)
    owner.upload(ROWS)
    [text] = shown(caplog)
    assert "has opened the period Q2." in text
    assert "up to epsilon 100 and delta 0." in text
    assert "new dataset" not in text


def test_a_revision_stops_an_upload_and_says_what_it_adds(client, create, invited):
    owner = invited(client, dataset := create(client))
    owner.upload(ROWS)
    columns = {"x": {"values": ["A", "B", "C"]}, "pay": {"bounds": [0, 999], "missing": []}}
    dataset.revise({"columns": columns})
    rows = [{"x": "C", "pay": 5}]
    message = refusal(owner.upload, rows)
    assert "That adds the value 'C' for 'x'; the column 'pay'." in message
    assert "uploaded, encrypted: 'x', 'pay'." in message
    owner.accept_terms()
    owner.upload(rows)
    dataset.revise({"columns": columns | {"pay": {"bounds": [0, 5000], "missing": []}}})
    assert "That adds the wider bounds 0 to 5000 for 'pay'." in refusal(owner.upload, rows)


@pytest.mark.parametrize(
    ("first", "second", "told"),
    [
        ({"period": None}, {}, "was for the whole dataset, and is now for each period"),
        ({"lifetime_budget": 4}, {}, "lifetime budget was 4, and is now none"),
        ({"budget": 50}, {"budget": 50}, "by name"),
    ],
)
def test_a_dataset_made_anew_is_no_new_period(client, create, invited, first, second, told):
    owner = invited(client, dataset := create(client, **first))
    owner.accept_terms(epsilon=first.get("budget"))
    dataset.delete()
    assert told in refusal(invited(client, create(client, **second)).upload, ROWS)


def test_confirmed_keys_vouch_for_no_other_periods(remote, create, invited):
    owner = invited(remote.operator, dataset := create(remote.operator))
    owner.accept_terms(fingerprint=remote.fingerprint)
    dataset.open_period("Q2")
    owner.upload(ROWS, period="Q2")  # under the confirmed certificate

    remote.renew()
    dataset = remote.operator.dataset(dataset.name)
    for period in ("Q0", "Q3"):  # whichever place the unconfirmed keys have
        dataset.open_period(period)
    owner = invited(remote.operator, dataset)
    for period in ("Q1", "Q2"):
        owner.upload(ROWS, period=period)
    assert "not confirmed" in refusal(owner.accept_terms)
    for period in ("Q0", "Q3"):
        assert "not confirmed" in refusal(owner.upload, ROWS, period=period)
    owner.accept_terms(fingerprint=remote.fingerprint)
    assert owner.upload(ROWS, period="Q3").rows == 1


def test_an_address_that_repeats_known_keys_brings_no_others(servers, create, invited):
    invited(servers.client, dataset := create(servers.client)).upload(ROWS)
    dataset.open_period("Q2")
    moved = invited(servers.client, dataset, csp_url=f"http://127.0.0.1:{servers.csp.port}")
    moved.upload(ROWS, period="Q1")
    assert "The CSP has changed" in refusal(moved.upload, ROWS, period="Q2")
    assert invited(servers.client, dataset).upload(ROWS, period="Q2").rows == 1


def test_an_agreement_in_the_first_format_still_counts(remote, create, invited, tmp_path, caplog):
    owner = invited(remote.operator, dataset := create(remote.operator, period=None, budget=50))
    terms = owner.accept_terms(epsilon=50, fingerprint=remote.fingerprint)
    stored = {
        "version": 1,
        "terms": terms.model_dump(mode="json", exclude={"periods", "lifetime_budget"}),
        "key_fingerprint": dataset.info().key_fingerprint,
        "confirmed": True,
    }
    for record in (tmp_path / "state" / "crypte" / "terms" / "v1").iterdir():
        if record.read_text().startswith("{"):
            record.write_text(json.dumps(stored))
        else:  # the mark of the certificate, so that only the agreement can vouch
            record.unlink()
    assert owner.upload(ROWS).rows == 1
    assert not shown(caplog)
