"""One honest person's rows take every value, beside a liar's rows under the same id. No two of
those tables may lie further apart, on the real engine, than the sensitivity says."""

import itertools

import numpy as np
import pytest

from tests.support.linking import LAST_ID, Table, Upload, exact_results, passes_the_check, planned

PERSON = {"id": "id", "register": "r"}
VISITS = {
    "person": PERSON | {"max_rows": 2},
    "columns": {"g": {"range": [0, 5]}, "x": {"bounds": [-2, 3], "missing": []}},
}
DEATHS = {"person": PERSON | {"max_rows": 1}, "columns": {"y": {"range": [-1, 2]}}}
LOW, HIGH, NULL, OTHER = ({"g": g, "x": x} for g, x in enumerate([-2, 3, None, 1]))
# What the person has at each of two honest owners.
HELD = [[], [LOW], [NULL], [LOW, LOW], [HIGH, HIGH], [LOW, HIGH], [NULL, OTHER]]
AT_TWO_OWNERS = [(own, []) for own in HELD] + list(itertools.product(HELD[1::3], HELD[3:5]))
DEAD = [[], [{"y": -1}], [{"y": 2}]]
RENYI_ORDER = 8


def beside_others(person, rows, filler, period=""):
    """The person's id is the least, the greatest or in between."""
    entries = dict.fromkeys([0, 7, 2**63, LAST_ID], (filler,)) | {person: rows}
    return Upload(sorted(entries.items()), period)


def visits(person, first, second, lie, period=""):
    """The liar has borrowed the id. Its upload comes between the honest ones."""
    return [
        beside_others(person, first, OTHER, period),
        Upload([(person, lie)], period),
        beside_others(person, second, LOW, period),
    ]


def deaths(person, rows):
    """Where the person is blank, the liar's row takes their place, and only the first lie does."""
    lies = [Upload([(person, [{"y": y}])]) for y in (0, 1)]
    return Table("d", DEATHS, [beside_others(person, rows, {"y": 1}), *lies])


def distances(pair, sql, worlds):
    """For each step, the furthest that two tables lie apart, in L1 and as the square of L2."""
    found = []
    for results in zip(*(exact_results(pair, sql, *world) for world in worlds), strict=True):
        moves = np.array(results)[:, None] - results
        found.append((abs(moves).sum(axis=-1).max(), (moves**2).sum(axis=-1).max()))
    return found


def assert_bounded(pair, sql, worlds, is_reached):
    laplace, gaussian = (
        [step.sensitivity for step in planned(sql, *worlds[0], renyi_order=order)[1].steps]
        for order in (None, RENYI_ORDER)
    )
    found = distances(pair, sql, worlds)
    assert any(l1 for l1, _ in found)
    for (l1, l2), most, most_l2 in zip(found, laplace, gaussian, strict=True):
        assert l1 <= most
        assert l2 <= most_l2
        assert l1 == most or not is_reached


def of_each(value, outer="SUM(v)", source="t"):
    return f"SELECT {outer} FROM (SELECT id, {value} AS v FROM {source} GROUP BY id)"


def having(bounds, by="", source="t"):
    inner = f"SELECT {by}id FROM {source} GROUP BY {by}id HAVING COUNT(*) {bounds}"
    return f"SELECT {by}COUNT(*) FROM ({inner})" + f" GROUP BY {by[:-2]}" * bool(by)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


# A query, and whether the tables below reach its bound.
ON_ONE_PERIOD = [
    ("SELECT g, COUNT(*) FROM t GROUP BY g", True),
    ("SELECT SUM(x) FROM t", True),
    ("SELECT COUNT(DISTINCT id) FROM t WHERE x > 0", True),
    ("SELECT g, COUNT(DISTINCT id) FROM t GROUP BY g", True),
    (of_each("SUM(x)"), True),
    slow("SELECT COUNT(*) FROM t WHERE x < 0", True),
    slow("SELECT g, SUM(x) FROM t GROUP BY g", False),
    slow("SELECT x < 0, COUNT(DISTINCT id) FROM t GROUP BY 1", False),
    slow(having(">= 2", source="t WHERE x > 0"), True),
    slow(having(">= 2", "g, "), False),
    slow(having("= 1", "g, "), True),
    slow(of_each("COUNT(*) FILTER (WHERE x < 0)"), True),
    slow(of_each("MIN(x)"), True),
    slow(of_each("MAX(x)"), True),
    slow(of_each("COUNT(DISTINCT g)"), False),
    slow(of_each("BOOL_OR(x > 0)", "COUNT_IF(v)"), True),
    slow(of_each("BOOL_AND(x > 0)", "v, COUNT(*)") + " GROUP BY v", True),
    slow(of_each("SUM(x)", "VAR_POP(v)"), False),
]


@pytest.mark.parametrize(("sql", "is_reached"), ON_ONE_PERIOD)
def test_a_person_at_two_owners_moves_no_result_past_its_sensitivity(pair, sql, is_reached):
    worlds = [[Table("t", VISITS, visits(7, *held, lie=[OTHER]))] for held in AT_TWO_OWNERS]
    assert_bounded(pair, sql, worlds, is_reached)


@pytest.mark.parametrize("person", [slow(0), LAST_ID])
def test_nor_does_one_with_the_least_or_greatest_id(pair, person):
    worlds = [[Table("t", VISITS, visits(person, own, own, [NULL, OTHER]))] for own in HELD]
    assert_bounded(pair, "SELECT g, COUNT(*) FROM t GROUP BY g", worlds, is_reached=True)


@pytest.mark.parametrize(
    ("sql", "is_reached"),
    [
        ("SELECT period, COUNT(DISTINCT id) FROM t GROUP BY period", True),
        slow("SELECT period, SUM(x) FROM t GROUP BY period", True),
        slow("SELECT g, COUNT(DISTINCT id) FROM t GROUP BY g", False),
        slow("SELECT period, g, COUNT(DISTINCT id) FROM t GROUP BY period, g", True),
        slow(having("BETWEEN 2 AND 3"), True),
        slow(having("= 1", "g, "), True),
        slow(of_each("SUM(x)"), False),
        slow(of_each("COUNT(DISTINCT period)", "v, COUNT(*)") + " GROUP BY v", True),
    ],
)
def test_nor_do_their_rows_in_one_of_several_periods(pair, sql, is_reached):
    around = [beside_others(7, [HIGH, OTHER], LOW, "p1"), beside_others(7, [], LOW, "p3")]
    worlds = [[Table("t", VISITS, around + visits(7, own, own, [], "p2"))] for own in HELD]
    assert_bounded(pair, sql, worlds, is_reached)


JOINED = "t JOIN d USING (id)"
ON_JOINS = [
    (f"SELECT SUM(y) FROM {JOINED}", True),
    slow(f"SELECT y, COUNT(*) FROM {JOINED} GROUP BY y", True),
    slow("SELECT g, SUM(y * x) FROM t LEFT JOIN d USING (id) GROUP BY g", False),
    slow(f"SELECT period, COUNT(DISTINCT id) FROM {JOINED} WHERE y > 0 GROUP BY period", True),
    slow(f"SELECT y, COUNT(DISTINCT id) FROM {JOINED} GROUP BY y", False),
    slow(of_each("SUM(y)", source=JOINED), True),
]


@pytest.mark.parametrize("side", [slow("left"), "right", slow("both")])
@pytest.mark.parametrize(("sql", "is_reached"), ON_JOINS)
def test_nor_do_their_rows_on_either_side_of_a_join(pair, sql, is_reached, side):
    """On the left they change in both periods, which the join's noise covers."""
    held = [[HIGH, HIGH]] if side == "right" else [[], [HIGH, HIGH], [LOW]]
    deads = {"left": DEAD[2:], "right": DEAD, "both": DEAD[1:]}[side]
    worlds = [
        (
            Table("t", VISITS, [x for p in ("p1", "p2") for x in visits(7, own, own, [], p)]),
            deaths(7, dead),
        )
        for own, dead in itertools.product(held, deads)
    ]
    assert_bounded(pair, sql, worlds, is_reached and side != "left")


def test_only_ids_that_rise_strictly_pass_the_check(pair):
    honest = Upload([(5, [LOW]), (LAST_ID, [LOW])])
    for ids in itertools.product([0, 5, 2**63, LAST_ID], repeat=3):
        table = Table("t", VISITS, [honest, Upload([(each, [LOW]) for each in ids]), honest])
        assert passes_the_check(pair, table) == (ids[0] < ids[1] < ids[2])


@pytest.mark.parametrize("place", [1, 150, 299])
def test_one_repeat_among_many_ids_fails_the_check_even_if_it_is_blank(pair, place):
    entries = [(person, [LOW]) for person in range(300)]
    assert passes_the_check(pair, Table("t", VISITS, [Upload(entries)]))
    entries[place] = place - 1, []
    assert not passes_the_check(pair, Table("t", VISITS, [Upload(entries)]))


def test_a_blank_before_a_real_row_fails_the_check(pair):
    """Such an entry would be counted wrongly towards the cap."""
    schema = VISITS | {"person": PERSON | {"max_rows": 3}}
    for rows in itertools.product([LOW, None], repeat=3):
        table = Table("t", schema, [Upload([(1, [LOW]), (2, rows)])])
        is_in_order = list(rows) == sorted(rows, key=lambda row: row is None)
        assert passes_the_check(pair, table) == is_in_order


def test_without_the_check_a_repeated_id_would_break_the_bound_on_a_join(pair):
    sql, lie = f"SELECT COUNT(*) FROM {JOINED}", Upload([(7, [LOW, LOW])] * 4, "p1")
    left = Table("t", VISITS, [lie, Upload([(8, [LOW])], "p2"), Upload([(8, [LOW])], "p3")])
    worlds = [(left, Table("d", DEATHS, [Upload([(7, dead)])])) for dead in DEAD[:2]]
    [(moved, _)] = distances(pair, sql, worlds)
    assert moved > planned(sql, *worlds[0])[1].steps[0].sensitivity
    assert not passes_the_check(pair, Table("t", VISITS, [lie]))
