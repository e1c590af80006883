"""The limits on what a new request may demand of planning and post-processing.

They are no part of `plan_tables`, since a stored answer is planned again whatever its size.
"""

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import LimitExceeded
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.query.conditions import In, each_test
from crypte_common.query.contents import conditions_of
from crypte_common.query.plan import Plan
from crypte_common.query.terms import Aggregate, Key
from crypte_common.schema import Schema
from crypte_common.schema.columns import DigitsColumn


class ComparisonCount:
    """Counts them table by table, so that a set is refused before the rest is compiled."""

    def __init__(self, schema: Schema) -> None:
        self._wide = {name for name, c in schema.columns.items() if isinstance(c, DigitsColumn)}
        self._comparisons = self._constants = 0

    def add(self, plan: Plan) -> None:
        for condition in conditions_of(plan, [t for t in plan.terms() if isinstance(t, Aggregate)]):
            checkpoint()
            for test in each_test(condition):
                constants = len(test.values) if isinstance(test, In) else 1
                self._constants += constants
                self._comparisons += constants if test.column in self._wide else 1
            if self._comparisons > limits.SET_CONDITIONS:
                raise LimitExceeded(
                    f"A query may hold at most {limits.CONDITIONS:,} comparisons, and a request "
                    f"{limits.SET_CONDITIONS:,}, counting each value of IN on a wide number."
                )
            if self._constants > limits.CONSTANTS:
                raise LimitExceeded(
                    f"A request may compare with at most {limits.CONSTANTS:,} constants."
                )


def check_answer_size(physical: PhysicalPlan) -> None:
    values = characters = 0.0
    for binding in physical.bindings.values():
        plan = binding.plan
        arranging = len(plan.order_by) + sum(1 for _ in each_test(plan.having))
        values += binding.worked_values + binding.rows * arranging
        lengths = {
            name: sum(len(label) for label in axis.labels if isinstance(label, str)) / axis.size
            for name, axis in zip(plan.key_names, binding.axes, strict=True)
        }
        keys = (output.term for output in plan.outputs if isinstance(output.term, Key))
        characters += binding.rows * sum(lengths[key.name] for key in keys)
    if values > limits.ANSWER_VALUES:
        raise LimitExceeded(
            f"The answer takes {values:,.0f} values to work out; the limit is "
            f"{limits.ANSWER_VALUES:,}. Ask for fewer groups or fewer outputs."
        )
    if characters > limits.ANSWER_TEXT:
        raise LimitExceeded(
            f"The answer's keys have {characters:,.0f} characters; the limit is "
            f"{limits.ANSWER_TEXT:,}. Ask for fewer groups or shorter labels."
        )
