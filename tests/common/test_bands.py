import random
from bisect import bisect_right
from decimal import Decimal

import numpy as np
import pytest

from crypte import col
from crypte_common.planner.axes import axis_of
from crypte_common.planner.row_values import RowValues
from crypte_common.query.predicates import TRUE, Digit, Parity, gates_of, layers
from crypte_common.schema import Schema


def evaluate(predicates, planes):
    facts = {}
    for each in (each for layer in layers(predicates) for each in layer):
        if isinstance(each, Digit):
            facts[each] = planes[each.plane] == each.value
        else:
            terms = np.array([facts[term] for term in each.terms]).reshape(-1, planes.shape[1])
            if isinstance(each, Parity):
                facts[each] = terms.sum(0) % 2 == 1
            else:
                facts[each] = terms.all(0) if each.conjunctive else terms.any(0)
    return [facts[each] for each in predicates]


@pytest.mark.parametrize("nullable", [False, True])
@pytest.mark.parametrize("bands", [3, 4, 7, 121, 128])
@pytest.mark.parametrize("bounds", [(0, 200), (-70, 120_000), (1 - 2**40, 2**40 - 1)])
def test_each_number_gets_the_code_of_its_band_from_few_gates(bounds, bands, nullable):
    low, high = bounds
    declared = {"bounds": list(map(Decimal, bounds))} | ({"missing": []} if nullable else {})
    schema = Schema.model_validate({"columns": {"x": declared}})
    column, edges = (
        schema.columns["x"],
        random.Random(bands).sample(range(low + 1, high), bands - 1),
    )
    axis = axis_of(col("x").bands(*(edges := sorted(edges))), RowValues(schema), TRUE)
    numbers = [low, high, *(edge + shift for edge in edges for shift in (-1, 0, 1))]
    codes = [(number - low) | nullable << column.digits for number in numbers] + [0] * nullable
    bits = evaluate(axis.code_bits(), column.planes_of(np.array(codes)))
    found = sum(bit.astype(int) << place for place, bit in enumerate(bits)).tolist()
    assert found == [bisect_right(edges, number) for number in numbers] + [bands] * nullable
    assert gates_of(axis.code_bits()) <= (bands - 1).bit_length() * column.digits + bands
