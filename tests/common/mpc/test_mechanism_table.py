import inspect

import pytest

from crypte_common.mpc.mechanisms.table import MECHANISMS
from crypte_common.planner.measures import Measure
from crypte_common.planner.selections import BoundTopGroups, Selection

FACTS = [
    "delta",
    "needs_joint_noise",
    "needs_checked_rows",
    "sensitivity",
    "result_shape",
    "decode",
]


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}


def test_every_measure_has_a_mechanism():
    own = (kind for kind in descendants(Measure) if kind.__module__.startswith("crypte"))
    assert {kind for kind in own if not inspect.isabstract(kind)} == MECHANISMS.keys()


@pytest.mark.parametrize("forgotten", FACTS)
def test_a_selection_that_leaves_out_a_privacy_fact_cannot_be_made(forgotten):
    stated = {n: getattr(BoundTopGroups, n) for n in Selection.__abstractmethods__ - {forgotten}}
    with pytest.raises(TypeError, match=forgotten):
        type("Forgetful", (Selection,), stated)()
