import math

import numpy as np
import pytest
from scipy import stats

import crypte
from crypte.local_dp import Rappor
from crypte_common.crypto import randomness
from tests.support.laws import FALSE_ALARM

SECRET = bytes(32)


@pytest.fixture
def seeded(monkeypatch):
    """Secrets and coins from a seed, for tests of the decoder."""
    draw = np.random.default_rng(1)
    monkeypatch.setattr(randomness, "words", lambda n: draw.integers(2**64, size=n, dtype="u8"))
    return lambda clients: [draw.bytes(32) for _ in range(clients)]


def fits(ones, runs, chance):
    return stats.binomtest(int(ones), runs, chance).pvalue > FALSE_ALARM


def test_the_epsilons_have_their_closed_forms():
    rappor = Rappor(hashes=2, p=0.5, q=0.75, f=0.5)
    assert rappor.report_epsilon == pytest.approx(2 * math.log(11 * 7 / (9 * 5)))
    assert rappor.lifetime_epsilon == pytest.approx(4 * math.log(3))


def test_bits_are_reported_at_the_closed_form_rates():
    rappor, runs = Rappor(bits=8, hashes=1, cohorts=1), 20_000
    reports = rappor.report([rappor.new_secret() for _ in range(runs)], ["a"] * runs)
    *clear, hashed = np.sort(reports[:, 1:].sum(axis=0))
    assert fits(hashed, runs, 11 / 16)
    assert fits(sum(clear), 7 * runs, 9 / 16)


def test_averaging_one_clients_reports_finds_only_its_permanent_response():
    permanent = Rappor(bits=256, p=0, q=1).report([SECRET], ["a"])[0]
    assert fits(permanent[1:].sum(), 256, 0.25)
    reports = Rappor(bits=256).report([SECRET] * 3000, ["a"] * 3000)
    assert (reports[:, 0] == permanent[0]).all()
    assert ((reports[:, 1:].mean(axis=0) > 0.625) == permanent[1:]).all()


def test_each_string_and_secret_has_flips_of_its_own():
    rappor = Rappor(bits=1024, p=0, q=1)
    first, *others = rappor.report([SECRET, SECRET, b"1" * 32], ["a", "b", "a"])
    assert first[0] == others[0][0]
    for other in others:
        assert fits((first != other)[1:].sum(), 1024, 3 / 8)


def test_clients_fall_evenly_into_cohorts(seeded):
    cohorts = Rappor(cohorts=10).report(seeded(5000), ["a"] * 5000)[:, 0]
    assert stats.chisquare(np.bincount(cohorts, minlength=10)).pvalue > 0.001


@pytest.mark.parametrize(("repeats", "unlisted"), [(1, 0), (20, 0), (1, 1000)])
def test_decoded_counts_are_unbiased_and_their_errors_are_as_stated(seeded, repeats, unlisted):
    rappor = Rappor(p=0.25)
    truth = {"a": 1000 // repeats, "b": 500 // repeats} | {f"absent {n}": 0 for n in range(8)}
    held = [each for each, count in truth.items() for _ in range(count)]
    held += [f"unlisted {n}" for n in range(unlisted)]
    scores = []
    for _ in range(20):
        reports = rappor.report(seeded(len(held)) * repeats, held * repeats)
        decoded = rappor.decode(reports, truth).items()
        scores.append([(e.count - truth[name] * repeats) / e.standard_error for name, e in decoded])
    assert np.abs(np.mean(scores, axis=0)).max() < 0.8
    assert 0.8 < np.std(scores) < 1.2


def test_only_strings_that_occur_are_found(seeded):
    rappor = Rappor()
    reports = rappor.report(seeded(20_000), ["a", "é"] * 10_000)
    decoded = rappor.decode(reports, ["a", "é", *map(str, range(48))])
    assert [name for name, each in decoded.items() if each.found] == ["a", "é"]


@pytest.mark.parametrize(
    "setting",
    [{"bits": 0}, {"bits": 1.5}, {"hashes": 17}, {"cohorts": 10**6}, {"f": 0}, {"f": 1}]
    + [{"p": each} for each in (0.75, -0.1, math.nan, "0.5")],
    ids=str,
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(crypte.InvalidInput):
        Rappor(**setting)


@pytest.mark.parametrize(
    ("secrets", "held"),
    [([b"short"], ["a"]), (SECRET, ["a"]), ([SECRET], "a"), ([SECRET], [1]), ([SECRET], [])],
)
def test_bad_clients_are_refused(secrets, held):
    with pytest.raises(crypte.InvalidInput):
        Rappor().report(secrets, held)


@pytest.mark.parametrize(
    ("report", "candidates", "complaint"),
    [
        ([0] * 16, ["a"], "A report is"),
        ([64] + [0] * 16, ["a"], "A report is"),
        ([0] + [2] * 16, ["a"], "A report is"),
        ([-1] + [0] * 16, ["a"], "A report is"),
        ([0] * 17, [], "one or more"),
        ([0] * 17, ["a", "a"], "each once"),
        ([0] * 17, list("abcdefghijklmnop"), "cannot tell"),
    ],
)
def test_what_cannot_be_decoded_is_refused(report, candidates, complaint):
    with pytest.raises(crypte.InvalidInput, match=complaint):
        Rappor().decode([report], candidates)
