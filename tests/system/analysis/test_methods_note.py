"""The methods note promises only what holds."""

from crypte import col
from crypte.answers.table_release import TableRelease
from crypte_common.presentation.presenter import Presenter
from crypte_common.query.people import Join

AGES = {"columns": {"age": {"range": [20, 29]}}}
ROWS = [{"age": 20}, {"age": 25}, {"age": 25}]


def note_on(client, query, **price):
    return client.release({"t": query}, **price).methods()


def ada_in_two_uploads(new_dataset, rows=True, **keys):
    twice = [{"who": "ada", "age": 20}] * 2
    person = {"id": "who", "max_rows": 2} | keys
    dataset = new_dataset(AGES | {"rows": rows, "person": person}, twice)
    dataset.upload([*twice, {"who": "bo", "age": 21}])
    return dataset


def test_without_a_register_the_cap_holds_at_each_owner(client, new_dataset):
    release = client.release({"t": ada_in_two_uploads(new_dataset).count()}, epsilon=1)
    note = release.methods()
    assert "3 people, each counted once for every upload" in note
    assert "all of one person's rows at one owner, of which at most 2 count." in note
    assert "Someone at k owners, or with k ids, is protected at k times epsilon." in note
    assert "but not across owners" in note
    assert Presenter(release.answer).about().endswith("3 people, counted once for each upload")


def test_an_answer_from_before_people_were_linked_keeps_its_words(client, new_dataset):
    release = client.release({"t": ada_in_two_uploads(new_dataset).count()}, epsilon=1)
    stored = release.answer.model_dump_json(exclude={"evidence": {"across_uploads"}})
    earlier = TableRelease(stored.encode())
    assert "one person's rows within one upload, at most 2." in earlier.methods()
    assert "matched" not in earlier.methods()
    assert Presenter(earlier.answer).about().endswith(", 3 people")


def test_a_join_names_both_budgets_and_the_loss_of_someone_in_both(client, new_dataset):
    visits = ada_in_two_uploads(new_dataset, register="NHS")
    person = {"id": "who", "max_rows": 1, "register": "NHS"}
    births = new_dataset(AGES | {"person": person}, [{"who": "ada", "age": 20}])
    plan = client.explain(visits.count(), epsilon=1).plan.but(join=Join(dataset=births.name))
    release = client.release({"t": plan}, epsilon=0.25)
    note = release.methods()
    assert "all of one person's rows at all owners, of which at most 2 count." in note
    assert "by the register 'NHS'" in note
    assert f"joined with the dataset {births.name}, whose budget paid the same" in note
    assert "Someone who is in both datasets is protected at epsilon 0.5." in note
    assert f"also paid by the dataset {births.name}" in Presenter(release.answer).about()


def test_without_rows_the_cap_holds_within_one_upload(client, new_dataset):
    note = note_on(client, ada_in_two_uploads(new_dataset, rows=False).count(), epsilon=1)
    assert "3 people, each counted once for every upload" in note
    assert "uploaded rows" not in note
    assert "one person's rows within one upload, at most 2." in note
    assert "Someone in k uploads is protected at k times epsilon." in note
    assert "this release only" in note
    assert "do not collude" in note


def test_unchecked_rows_are_as_the_owners_stated(client, new_dataset):
    note = note_on(client, new_dataset(AGES | {"rows": False}, ROWS).count(), epsilon=1)
    assert "from 3 uploaded rows. That number is public, and is as the owners stated it." in note
    assert "Someone with k rows is protected at k times epsilon." in note


def test_each_mechanism_states_its_own_noise_and_price(client):
    dataset = client.create_dataset(
        "noted", AGES, budget=10, delta=1e-6, gaussian=True, key_bits=2048
    )
    dataset.upload(ROWS)

    def note_of(answer):
        return TableRelease(answer.model_dump_json(exclude={"table"}).encode()).methods()

    gaussian = note_on(client, dataset.filter(col("age") < 22).count(), rho=0.001)
    assert "k squared times rho" in gaussian
    assert "one draw" in gaussian
    assert "stated" not in gaussian
    assert "discrete Gaussian, rho 0.001," in gaussian

    stable = note_of(dataset.group_by_count("age").stable(epsilon=0.1, delta=1e-8))
    assert "k times epsilon, and a larger delta" in stable

    picked = note_of(dataset.pick_quantile("age", 0.5, epsilon=0.1))
    assert "geometric" in picked
    assert "Laplace" not in picked

    session = dataset.sparse_vector(epsilon=0.5)
    for _ in range(2):
        assert not session.is_above(col("age") < 22, threshold=1000)
    free = client.answer(f"{session.id}.1")
    assert free.epsilon == 0
    assert "session together are differentially private with epsilon 0.5," in note_of(free)
