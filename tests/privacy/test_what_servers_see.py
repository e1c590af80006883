"""One run of every kind of upload and query, and all that each server got, stored and logged."""

import random
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import crypte
from crypte_common.crypto.provenance import Provenance, sender_tag
from crypte_common.encoding.masked_rows import RowLayout, pad
from crypte_common.wire.tokens import reader_pass
from tests.support.captures import ciphertexts_sent
from tests.support.opened_keys import (
    SLOTS,
    OpenedKeys,
    from_base64,
    signed_words,
    split_ciphertexts,
)
from tests.support.searching import places_of
from tests.support.servers.deployment import Deployment
from tests.support.wire import is_order, is_release

SCHEMA = {
    "views": [["sex", "age"]],
    "columns": {
        "age": {"range": [20, 59]},
        "sex": {"values": ["Female", "Male"]},
        "country": {"values": ["Cuba", "Mexico"]},
        "salary": {"bounds": [0, 10**9]},
    },
}
UNDECLARED_CELL, BAD_CELL, SALARY = "Augusta Ada King-Noel", "Kingdom of Ruritania", 918_273_645
# At this epsilon a draw is almost never 0, so an exact count has no honest reason to appear.
EPSILON = "0.00000001"
NOISE_CEILING = 10**11
BY_SEX = "SELECT sex, COUNT(*) FROM {} GROUP BY sex"
ON_TOTALS = {
    "independent": (BY_SEX, "independent"),
    "independent again": (BY_SEX, "independent"),
    "joint": (BY_SEX, "joint"),
    "joint again": (BY_SEX, "joint"),
    "view": ("SELECT COUNT(*) FROM {} WHERE sex = 'Male' AND age > 25", "independent"),
    "noisy max": ("SELECT country FROM {} GROUP BY 1 ORDER BY COUNT(*) DESC LIMIT 1", "joint"),
}
SCAN = "SELECT COUNT(*) FROM {} WHERE sex = 'Male' AND country = 'Mexico'"
QUERIES = ON_TOTALS | {"scan": (SCAN, "joint"), "scan again": (SCAN, "independent")}


def table(count, seed):
    """Lopsided, so that the large counts are above any port number in a log."""
    draw = random.Random(seed)
    return [
        {
            "age": draw.randrange(20, 60),
            "sex": "Male" if draw.random() < 0.88 else "Female",
            "country": "Mexico" if draw.random() < 0.9 else "Cuba",
            "salary": SALARY,
            "name": UNDECLARED_CELL,
        }
        for _ in range(count)
    ]


def view_of(server, received):
    log = re.sub(rb"process \[\d+\]", b"", server.logged())  # a pid could equal a count
    return server.stored() | {"log": log, "received": b"\n".join(m.content for m in received)}


def travelling(messages, to_server):
    return [message for message in messages if message.to_server == to_server]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    tables = {"one-row": table(1, 1), "batch": table(700, 2), "multi-part": table(90_000, 3)}
    with (
        Deployment(tmp_path_factory.mktemp("recorded")) as servers,
        servers.client_to_analytics.recording() as at_analytics,
        servers.client_to_csp.recording() as at_csp,
        servers.analytics_to_csp.recording() as between,
    ):
        dataset = servers.new_dataset(SCHEMA)
        token = servers.client.create_token("clinic", "owner", [dataset.name]).token
        owned = servers.connect(token).dataset(dataset.name)
        before_uploads = len(at_csp)
        for upload_id, rows in tables.items():
            owned.accept_terms(epsilon=dataset.budget().total)
            owned.upload(rows, upload_id=upload_id)
        owner_at_csp = at_csp[before_uploads:]
        with pytest.raises(crypte.CrypteError):
            owned.upload([tables["one-row"][0] | {"country": BAD_CELL}])

        dataset.count().explain(epsilon=1)  # has the uploads checked
        answers, traffic = {}, {}
        for name, (sql, noise) in QUERIES.items():
            with servers.analytics_to_csp.recording() as traffic[name]:
                query = sql.format(dataset.name)
                answers[name] = servers.client.sql(query, epsilon=EPSILON, noise=noise)

        to_analytics = travelling(at_analytics, True) + travelling(between, False)
        return SimpleNamespace(
            tables=tables,
            rows=[row for rows in tables.values() for row in rows],
            info=dataset.info(),
            keys=OpenedKeys(servers.csp, dataset),
            answers=answers,
            traffic=traffic,
            charges=servers.charges(dataset),
            at_analytics=at_analytics,
            owner_at_csp=owner_at_csp,
            between=between,
            tokens=SimpleNamespace(
                owner=token.encode(),
                analytics=servers.analytics.token.encode(),
                csp=servers.csp.token.encode(),
                credential=servers.credential.encode(),
            ),
            running_sums=servers.analytics.select("SELECT totals FROM segments")[0][0],
            unfinished_attempts=servers.analytics.select("SELECT * FROM attempts"),
            modes={
                path.stat().st_mode & 0o077
                for folder in (servers.analytics.folder, servers.csp.folder, servers.csp.pairing)
                for path in (folder, *folder.iterdir())
            },
            analytics=view_of(servers.analytics, to_analytics),
            csp=view_of(servers.csp, travelling(at_csp + between, True)),
        )


@pytest.fixture(scope="module")
def uploads(run):
    sent = (message for message in run.at_analytics if message.has_field("totals"))
    return {message.line.rpartition("/")[2]: message.json() for message in sent}


@pytest.fixture(scope="module")
def parts(run, uploads):
    """Each part as it was sent, with the seed and pad that the CSP's key opens."""
    [staged] = (m.json() for m in run.at_analytics if "/parts/" in m.line)
    layout, opened = RowLayout(run.info.definition), []
    for upload_id, upload in uploads.items():
        rows = run.tables[upload_id]
        for index, part in enumerate(
            [staged] * len(upload["staged_seeds"]) + [upload["last_part"]]
        ):
            sender = sender_tag("clinic", from_base64(upload["salt"]))
            label = Provenance(run.info.id, upload_id, sender).part_label(index, part["rows"])
            seed = run.keys.unseal(from_base64(part["sealed_seed"]), label)
            cover = pad(seed, label, layout.planes, part["rows"])
            masked = np.frombuffer(from_base64(part["planes"]), np.uint8).reshape(cover.shape)
            own, rows = rows[: part["rows"]], rows[part["rows"] :]
            male = layout.columns["sex"].start + 1
            opened.append(
                SimpleNamespace(
                    seed=seed,
                    pad=cover[male],
                    masked=masked[male],
                    plain=np.packbits([row["sex"] == "Male" for row in own], bitorder="little"),
                )
            )
    return opened


@pytest.fixture(scope="module")
def decrypted(run):
    """For each query on the totals, the slots of each ciphertext that the CSP was sent."""
    return {
        name: list(map(run.keys.slots, ciphertexts_sent(run.traffic[name]))) for name in ON_TOTALS
    }


def samples(parts, plane):
    """A stretch of one plane from each part that is too long to match by chance."""
    found = [getattr(part, plane)[:64].tobytes() for part in parts if len(part.plain) >= 64]
    assert len(found) == 3
    return found


def places_in_either(secret, run):
    return places_of(secret, run.analytics) | places_of(secret, run.csp)


def test_the_run_takes_every_route(run, uploads):
    assert [len(upload["staged_seeds"]) for upload in uploads.values()] == [0, 0, 1]
    assert {name for name, answer in run.answers.items() if answer.source == "totals"} == {
        *ON_TOTALS
    }
    in_rounds = {name for name, each in run.traffic.items() if any(m.is_frame for m in each)}
    assert in_rounds == {"joint", "joint again", "noisy max", "scan", "scan again"}


def test_the_search_reaches_what_each_server_received_stored_and_logged(run):
    for view in (run.analytics, run.csp):
        assert places_of(run.info.name.encode(), view) >= {"received", "dump"}
        assert "log" in places_of(b"/v1/datasets/{", view)  # a log has routes, and no names
        assert any(".db" in place for place in places_of(run.info.id.encode(), view))
        assert "dump" in places_of(len(run.rows), view)  # the one count that is public
    # This id reached the CSP in a masked WebSocket frame, and in no other way.
    assert "received" in places_of(run.answers["scan"].id.encode(), run.csp)


def test_an_owners_ciphertexts_hold_its_histograms_and_nothing_else(run, uploads):
    values = {"age": range(20, 60), "sex": ["Female", "Male"], "country": ["Cuba", "Mexico"]}
    for upload_id, rows in run.tables.items():
        ciphertexts = split_ciphertexts(from_base64(uploads[upload_id]["totals"]))
        slots = np.ravel([run.keys.slots(each) for each in ciphertexts])
        positions = run.info.segment().layout.positions
        for column, declared in values.items():
            counts = Counter(row[column] for row in rows)
            assert slots[positions[column,]].tolist() == [counts[value] for value in declared]
        pairs = Counter((row["sex"], row["age"]) for row in rows)
        view = [pairs[sex, age] for sex in values["sex"] for age in values["age"]]
        assert slots[positions["sex", "age"]].tolist() == view
        assert slots.sum() == 4 * len(rows)


def test_masked_rows_and_their_pads_add_up_to_the_rows(parts):
    assert len({part.seed for part in parts}) == 4
    for part in parts:
        assert np.array_equal(part.masked ^ part.pad, part.plain)


def test_no_plaintext_row_reaches_either_server(run, parts):
    for secret in (UNDECLARED_CELL.encode(), BAD_CELL.encode(), SALARY, *samples(parts, "plain")):
        assert not places_in_either(secret, run)


def test_no_exact_count_reaches_either_server(run):
    men = [row for row in run.rows if row["sex"] == "Male"]
    for count in (
        len(men),
        sum(row["sex"] == "Male" for row in run.tables["multi-part"]),
        sum(row["country"] == "Mexico" for row in run.rows),
        sum(row["country"] == "Mexico" for row in men),
        sum(row["age"] > 25 for row in men),
    ):
        assert count > 2**16
        assert not places_in_either(count, run)


def test_no_private_key_reaches_the_analytics_server(run):
    for secret in (run.keys.p, run.keys.q, run.keys.unsealing):
        assert not places_of(secret, run.analytics)
        assert not places_of(secret, run.csp)
    assert places_of(run.keys.stored[-32:], run.csp)  # there, but encrypted


def test_no_masked_row_reaches_the_csp(run, parts):
    for masked in samples(parts, "masked"):
        assert places_of(masked, run.analytics) >= {"received", "dump"}
        assert not places_of(masked, run.csp)


def test_seeds_and_pads_are_never_sent_stored_or_logged(run, parts):
    for secret in (*(part.seed for part in parts), *samples(parts, "pad")):
        assert not places_in_either(secret, run)


def test_no_ciphertext_of_an_owner_or_of_the_sums_reaches_the_csp(run, uploads):
    for totals in (run.running_sums, *(from_base64(each["totals"]) for each in uploads.values())):
        assert "dump" in places_of(totals[:64], run.analytics)
        assert not places_of(totals[:64], run.csp)


def test_every_slot_that_the_csp_decrypts_is_masked(decrypted):
    for name, ciphertexts in decrypted.items():
        slots = [slot for each in ciphertexts for slot in each]
        assert slots, name
        assert min(slots) >= 2**62 - NOISE_CEILING, name
        assert max(slots) < 2**63 + NOISE_CEILING, name


def test_masks_fill_their_range(decrypted):
    slots = [slot for query in decrypted.values() for each in query for slot in each]
    assert len(slots) >= 6 * SLOTS
    for bit in range(62):
        assert {slot >> bit & 1 for slot in slots} == {0, 1}


def test_no_mask_serves_twice(run, decrypted):
    # Most slots carry no noise, so under one mask they would differ by a count at most.
    slots = sorted(slot for query in decrypted.values() for each in query for slot in each)
    assert np.diff(np.array(slots, np.uint64)).min() > len(run.rows)


def test_every_ciphertext_is_randomised_afresh(run, uploads):
    ciphertexts = split_ciphertexts(run.running_sums)
    for upload in uploads.values():
        ciphertexts += split_ciphertexts(from_base64(upload["totals"]))
    for name in ON_TOTALS:
        ciphertexts += ciphertexts_sent(run.traffic[name])
    randomisers = {1, *map(run.keys.randomiser, ciphertexts)}
    assert len(randomisers) == len(ciphertexts) + 1

    merely_shifted = ciphertexts[0] * (1 + 2**62 * run.keys.n) % run.keys.n**2
    assert run.keys.randomiser(merely_shifted) in randomisers


def test_a_decrypted_value_is_never_returned_stored_or_logged(run, decrypted):
    asked = run.info.segment().layout.positions["sex",] % SLOTS
    for name in ("independent", "joint"):
        [slots] = decrypted[name]
        for slot in (slots[0], *(slots[position] for position in asked)):
            assert not places_in_either(slot, run)
    [release] = filter(is_release, run.traffic["independent"])
    assert "received" in places_of(signed_words(release.json()["share"])[0] % 2**64, run.analytics)


def test_each_server_adds_a_draw_of_its_own_to_independent_noise(run, decrypted):
    [slots], truth = decrypted["independent"], Counter(row["sex"] for row in run.rows)
    [release] = filter(is_release, run.traffic["independent"])
    for (sex, answer), position, share in zip(
        run.answers["independent"].rows,
        run.info.segment().layout.positions["sex",] % SLOTS,
        signed_words(release.json()["share"]),
        strict=True,
    ):
        csp_noise = share % 2**64 - slots[position]
        assert isinstance(answer, int)
        assert 0 < abs(csp_noise) < NOISE_CEILING
        assert 0 < abs(answer - truth[sex] - csp_noise) < NOISE_CEILING


def test_each_answer_has_one_release_and_one_ledger_entry(run):
    assert sorted(run.charges) == sorted(answer.id for answer in run.answers.values())
    assert [sum(map(is_release, each)) for each in run.traffic.values()] == [1] * len(QUERIES)


def test_a_second_charge_buys_another_draw(run):
    for name in ("independent", "joint", "scan"):
        assert run.answers[name].rows != run.answers[f"{name} again"].rows


def test_an_owner_takes_the_keys_from_the_csp_alone(run):
    def places(messages):
        return {"replies": b"".join(m.content for m in travelling(messages, False))}

    for key in (run.info.paillier_key.modulus, run.info.sealing_key):
        assert places_of(key, places(run.owner_at_csp))
        assert not places_of(key, places(run.at_analytics))


def test_no_randomness_of_the_engine_crosses_the_wire_twice(run):
    frames = [m.body for m in run.between if m.is_frame and not m.has_field("seals")]
    starts = [body[:32] for body in frames if len(body) >= 64 and not body.startswith(b'{"')]
    assert len(starts) > 100
    assert len(set(starts)) == len(starts)


def test_the_engines_state_stays_in_memory(run):
    assert not run.unfinished_attempts
    rounds = (m for m in run.traffic["joint"] if m.is_frame and not is_order(m))
    frames = [m.body for m in rounds if len(m.body) >= 1024]
    for body in (frames[0], frames[1], frames[-1]):
        assert places_in_either(body[-64:], run) == {"received"}


def test_no_token_is_stored_or_logged_or_shown_to_the_other_server(run):
    tokens = run.tokens
    for token in (tokens.owner, tokens.analytics):
        assert places_of(token, run.analytics) == {"received"}
        assert not places_of(token, run.csp)
    for token in (tokens.csp, tokens.credential, reader_pass(tokens.owner.decode()).encode()):
        assert places_of(token, run.csp) == {"received"}
        assert not places_of(token, run.analytics)


def test_only_the_servers_user_can_read_its_state(run):
    assert run.modes == {0}
