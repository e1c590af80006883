"""Random plans on every row that passes the upload check: each row's term lies within the bounds
that the sensitivity rests on, and its group and value are those of a row-by-row evaluation."""

import itertools
import random
from datetime import date
from fractions import Fraction

import numpy as np
import pytest

from crypte.files import load_schema
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.planner.axes import DigitAxis
from crypte_common.planner.binding import Binding
from crypte_common.query.conditions import ALWAYS
from crypte_common.query.expressions import about, columns_in, text_of
from crypte_common.query.functions import label_of, scalar_of
from crypte_common.query.plan import Output, Plan
from crypte_common.query.predicates import may_hold, truths
from crypte_common.query.terms import ByValue, Moment, Quantile
from crypte_common.schema.columns import BinnedColumn, DigitsColumn
from tests.support.random_expressions import COLUMNS, Trees, truth_of, value_of

SCHEMA = load_schema({"columns": {name: column for name, (_, column) in COLUMNS.items()}})


def accepted(name):
    """Each code that an owner can upload, with its value. A NULL may have any digits."""
    column = SCHEMA.column(name)
    if isinstance(column, BinnedColumn):
        days, slots = column.days()
        return list(zip(slots, days, strict=True))
    if not isinstance(column, DigitsColumn):
        return list(enumerate(map(scalar_of, column.labels)))
    codes, number = np.arange(2**column.planes), column.number(name)

    def value(code):
        if column.nullable and not code >> column.digits:
            return None
        steps = number.low + code % 2**column.digits
        return date.fromordinal(steps) if number.is_date else steps * number.step

    valid = codes[~may_hold(column.invalid_rows(name), {name: codes})]
    return [(code, value(code)) for code in valid.tolist()]


def random_plan(seed):
    chance = random.Random(seed)
    trees = Trees(chance, chance.sample(list(COLUMNS), chance.choice([1, 2, 2, 3])))
    subject = about(trees.expression("number", chance.randint(1, 3)))
    weight = trees.expression("number", chance.randint(0, 1)) if chance.random() < 0.25 else None
    by = [ByValue(name="g", of=trees.expression(trees.kind(), 2))] * (chance.random() < 0.4)
    where, only = (trees.condition(1) if chance.random() < p else ALWAYS for p in (0.7, 0.3))
    if chance.random() < 0.2:
        term = Quantile(**subject, weight=weight, only=only, interpolated=False, bins=8)
    else:
        statistic = chance.choice(["avg", "var_pop"] if weight else ["sum", "var_pop"])
        term = Moment(**subject, statistic=statistic, weight=weight, only=only)
    return Plan(dataset="t", where=where, by=by, outputs=[Output(name="a", term=term)])


def check(plan):
    """False if the planner refuses it."""
    term = plan.outputs[0].term
    try:
        binding = Binding(plan, SCHEMA)
        tallies, number = binding.tallies(term, binding.axes), binding.number(term)
    except InvalidInput, LimitExceeded:
        return False
    used = [term.subject, *[term.weight] * bool(term.weight)]
    names = sorted(columns_in(plan.where, term.only, *used, *(each.of for each in plan.by)))
    table = list(itertools.product(*map(accepted, names)))
    slots = {name: np.array([row[n][0] for row in table]) for n, name in enumerate(names)}
    rows = [{name: value for name, (_, value) in zip(names, row, strict=True)} for row in table]

    def each_row(values):
        return np.broadcast_to(values, len(rows))

    def steps(form):
        return each_row(form.evaluate(truths(form.facts(), slots))).view(np.int64)

    def groups(axis):
        facts = truths(bits := axis.code_bits(), slots)
        return each_row(sum(facts[bit].astype(int) << n for n, bit in enumerate(bits)))

    for tally in tallies:
        passes = each_row(may_hold(tally.predicate, slots))
        for axis in tally.axes:
            assert (groups(axis)[passes] < axis.size).all()
            assert (groups(axis) == each_row(axis.groups(slots)))[passes].all()
        if tally.summand and tally.largest_term() < 2**62:
            low, high = tally.bounds
            assert all(low <= x <= high for x in steps(tally.summand.term)[passes].tolist())
    if binding.row_values.roundings or max(each.largest_term() for each in tallies) >= 2**62:
        return True

    expected = [
        bool(truth_of(plan.where, row) and truth_of(term.only, row))
        and all(value_of(each, row) is not None for each in used)
        for row in rows
    ]
    assert passes.tolist() == expected
    kept = list(itertools.compress(rows, expected))

    def assert_equal(summand, expression):
        found = [x * summand.step for x in steps(summand.form)[passes].tolist()]
        assert found == pytest.approx([Fraction(value_of(expression, row)) for row in kept])

    assert_equal(number, term.subject)
    if term.weight:
        assert_equal(tallies[0].summand, term.weight)
    if isinstance(term, Quantile) and isinstance(bins := tally.axes[-1], DigitAxis):
        assert (groups(bins) == steps(number.form) - number.low >> bins.first_plane)[passes].all()
    for grouping, axis in zip(plan.by, binding.axes, strict=True):
        labels = [axis.labels[group] for group in groups(axis)[passes]]
        assert labels == pytest.approx([label_of(value_of(grouping.of, row)) for row in kept])
    return True


def described(plan):
    term = plan.outputs[0].term
    parts = term.subject, term.weight, plan.where, term.only, *(each.of for each in plan.by)
    return " | ".join(text_of(part) if part is not None else "" for part in parts)


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_no_row_escapes_its_bounds_or_gets_a_wrong_value(first):
    planned = 0
    for seed in range(first, first + 100):
        try:
            planned += check(plan := random_plan(seed))
        except Exception as error:
            error.add_note(f"Seed {seed}: {described(plan)}")
            raise
    assert planned > 50
