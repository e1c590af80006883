import secrets
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import crypte
from crypte import col
from crypte.connection.session import Session
from crypte_common.mpc.mechanisms import sparse_vector
from crypte_common.mpc.mechanisms.joint_noise import seeded_laplace
from crypte_common.mpc.shares import Numbers
from crypte_common.query.picks import AboveThreshold
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Winner
from tests.support.data import EVERYONE, EXACT, PEOPLE, people
from tests.support.engine import physical_plan, public, share_numbers
from tests.support.laws import assert_laplace
from tests.support.privacy import privacy_loss_shown
from tests.support.servers.deployment import Deployment

MEN, PERU = col("sex") == "Male", col("country") == "Peru"


def test_the_thresholds_noise_follows_from_both_seeds_and_fits_the_law(pair):
    def drawn(*seeds):
        return pair.opened(seeded_laplace, public(Fraction(3)), public(4000), seeds)

    a, b, other = (secrets.token_bytes(32) for _ in range(3))
    assert_laplace(noise := drawn(a, b), scale=3)
    assert (drawn(a, b) == noise).all()
    for changed in (drawn(other, b), drawn(a, other)):
        assert abs(np.corrcoef(noise, changed)[0, 1]) < 0.12


@pytest.mark.slow
def test_a_session_loses_at_most_epsilon_unless_its_threshold_has_no_noise(pair, monkeypatch):
    runs, epsilon = 40_000, 4
    pick = AboveThreshold(session="s", question=0, epsilon=epsilon, threshold=1)
    plan = Plan(dataset="t", pick=pick, outputs=[Output(name="above", term=Winner())])
    [step] = physical_plan(plan, PEOPLE, 5, epsilon).steps
    assert step.scale == Fraction(4, epsilon)
    drawn = {}

    async def once(party, scale, count, seed):
        """Every question would work out the same draws, so they are remembered."""
        assert scale == Fraction(2, epsilon)
        if seed not in drawn:
            drawn[seed] = await seeded_laplace(party, scale, count, seed)
        return drawn[seed].map(lambda mine: mine * np.uint64(has_noise))

    class WithQuickNoise(sparse_vector.ThresholdTest):
        async def noised(self, party, values):
            noise = stats.dlaplace.rvs(1 / float(step.scale), size=runs) * party.first
            return values + Numbers(noise.astype(np.int64).view(np.uint64), party.first)

    def all_below(count):
        above = np.zeros(runs, int)
        for _ in range(7):
            tests = [WithQuickNoise(step.measure, step, "joint", 5, 1, seed, ()) for seed in seeds]
            cells = share_numbers(np.full(runs, count))
            above |= pair.opened(lambda party, test, own: test.run(party, own), tests, cells)
        return 1 - above[:, None]

    monkeypatch.setattr(sparse_vector, "seeded_laplace", once)
    seeds = secrets.token_bytes(32), secrets.token_bytes(32)
    for has_noise in (True, False):
        assert (privacy_loss_shown(all_below(0), all_below(1)) <= epsilon) == has_noise


def test_one_charge_answers_until_the_first_above(new_dataset):
    dataset = new_dataset(PEOPLE, people(60))
    session = dataset.sparse_vector(epsilon=EXACT)
    answers = [
        session.is_above(*each) for each in ((MEN, 41), (MEN & PERU, 7), (PERU, 9), (MEN, 40))
    ]
    assert answers == [False, False, False, True]
    with pytest.raises(crypte.Conflict, match="has ended"):
        session.is_above(PERU, 100)
    assert dataset.budget().spent == EXACT


def test_a_free_question_must_follow_a_paid_one_of_the_same_analyst_and_epsilon(
    client, new_dataset
):
    dataset = new_dataset(PEOPLE, people(60))
    session = dataset.sparse_vector(epsilon=1)
    assert not session.is_above(MEN, 1000)
    token = client.create_token("other", "analyst", [dataset.name]).token
    with crypte.connect(client.profile, token=token, csp_token=None) as other:
        for stray in (
            dataset.sparse_vector(epsilon=1, session="unpaid", asked=1),
            dataset.sparse_vector(epsilon=EXACT, session=session.id, asked=1),
            dataset.sparse_vector(epsilon=1, session=session.id, asked=2),
            dataset.sparse_vector(epsilon=1, session=session.id, asked=0),
            other.dataset(dataset.name).sparse_vector(epsilon=1, session=session.id, asked=1),
        ):
            with pytest.raises(crypte.Conflict):
                stray.is_above(PERU, 5)
    plan = client.answer(f"{session.id}.0").plan
    with pytest.raises(crypte.InvalidInput, match="must have the id"):
        client.sql(plan, epsilon=1, query_id="another-draw")
    assert not session.is_above(MEN, 1000)
    assert dataset.budget().spent == 1


def test_a_session_goes_on_after_both_servers_restart(tmp_path):
    with Deployment(tmp_path) as servers:
        dataset = servers.new_dataset(PEOPLE, people(60))
        session = dataset.sparse_vector(epsilon=EXACT)
        assert not session.is_above(MEN, 41)
        [secret] = servers.analytics.select("SELECT secret FROM datasets")
        for server in (servers.analytics, servers.csp):
            server.kill()
        servers.start()
        assert dataset.sparse_vector(epsilon=EXACT, session=session.id, asked=1).is_above(MEN, 40)
        assert servers.analytics.select("SELECT secret FROM datasets") == [secret]
        assert dataset.budget().spent == EXACT


PERFECT = MEN & EVERYONE  # predicts MEN on these rows, but not on every possible row


def test_a_score_that_the_schema_settles_is_free(new_dataset):
    dataset = new_dataset(PEOPLE, people(60))
    assert dataset.ladder(MEN, epsilon=2 * EXACT, improvements=1, margin=5).submit(MEN) == 60
    assert dataset.budget().spent == EXACT


def test_the_ladder_scores_only_improvements_and_keeps_to_its_budget(new_dataset):
    dataset = new_dataset(PEOPLE, people(60))
    ladder = dataset.ladder(MEN, epsilon=4 * EXACT, improvements=2, margin=5)
    everyone = col("age") >= 20
    assert [ladder.submit(each) for each in (everyone, ~everyone, everyone, PERFECT)] == [
        40,
        None,
        None,
        60,
    ]
    with pytest.raises(crypte.BudgetExceeded, match="all of its improvements"):
        ladder.submit(PERFECT)
    assert dataset.budget().spent == Decimal(4 * EXACT)


def test_the_ladder_keeps_an_improvement_whose_score_was_lost(new_dataset, monkeypatch):
    dataset, result = new_dataset(PEOPLE, people(60)), Session.result

    async def losing_the_score(session, plan, *arguments):
        answer = await result(session, plan, *arguments)
        if not plan.pick:
            raise crypte.Unavailable("The reply was lost.")
        return answer

    ladder = dataset.ladder(MEN, epsilon=2 * EXACT, improvements=1, margin=5)
    with monkeypatch.context() as patch:
        patch.setattr(Session, "result", losing_the_score)
        with pytest.raises(crypte.Unavailable):
            ladder.submit(PERFECT)
    assert ladder.submit(PERFECT) == 60
    assert dataset.budget().spent == 2 * EXACT


def test_another_analyst_cannot_tell_whether_a_session_has_ended(client, new_dataset):
    dataset = new_dataset(PEOPLE, people(60))
    session = dataset.sparse_vector(epsilon=EXACT)
    assert session.is_above(MEN, 1)
    token = client.create_token("curious", "analyst", [dataset.name]).token
    with crypte.connect(client.profile, token=token, csp_token=None) as other:
        stray = other.dataset(dataset.name).sparse_vector(
            epsilon=EXACT, session=session.id, asked=1
        )
        with pytest.raises(crypte.Conflict, match="no earlier question"):
            stray.is_above(MEN, 1)
