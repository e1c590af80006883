"""A model whose rows and variables are written in SQL. Only the AS parses that, in a preview."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from crypte.connection.modes import Blocking
from crypte.connection.session import Session
from crypte.models.query import ModelQuery
from crypte.query.expressions import ColumnRef
from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.query.conditions import ColumnValue, IsNull
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import ByValue, Count
from crypte_common.query.wording import identifier
from crypte_common.wire.models import AnyDescription, Variable

_NUMBER = r"\s*-?\d+(?:\.\d+)?\s*"
_BANDS = re.compile(rf"bands\((.+?)((?:,{_NUMBER})+)\)", re.IGNORECASE)


def model_from_sql(
    session: Session[Blocking], kind: str, fields: Mapping[str, Any], rows: str, where: str | None
) -> ModelQuery[Blocking]:
    """Each text among the `fields` of its description, alone or in a list, is a variable."""
    run = session.mode.run

    def plan_of(*outputs: str) -> Plan:
        sql = f"SELECT {', '.join(outputs)} FROM {rows}" + f" WHERE {where}" * bool(where)
        return run(session.explain({"sql": sql}, {"epsilon": 1})).plan

    columns = run(session.dataset_info(plan_of("COUNT(*)").dataset)).definition.columns
    given = [x for field in fields.values() for x in (field if type(field) is list else [field])]
    texts = list(dict.fromkeys(each for each in given if isinstance(each, str)))
    bands = {text: _BANDS.fullmatch(text) for text in texts if text not in columns}
    values = [found[1] if (found := bands.get(text)) else text for text in texts]
    plan = plan_of(
        *(
            f"COUNT(*) FILTER (WHERE ({identifier(x) if x in columns else x}) IS NULL) AS v{n}"
            for n, x in enumerate(values)
        )
    )
    outputs = iter(plan.outputs)
    variables = {text: _variable(text, next(outputs), bands.get(text)) for text in texts}

    def resolved(field: Any) -> Any:
        return [*map(resolved, field)] if type(field) is list else variables.get(field, field)

    with validating("model"):
        description = TypeAdapter[Any](AnyDescription).validate_python(
            {name: resolved(field) for name, field in fields.items() if field is not None}
            | {"kind": kind, "where": plan.where}
        )
    source = Plan(
        dataset=plan.dataset,
        join=plan.join,
        people=plan.people,
        outputs=(Output(name="count", term=Count()),),
    )
    return ModelQuery(session, source, description)


def _variable(text: str, output: Output, bands: re.Match[str] | None) -> Variable:
    if not (isinstance(output.term, Count) and isinstance(test := output.term.only, IsNull)):
        raise InvalidInput(f"{text!r} is no column, and no expression on the columns of a row.")
    if bands:
        cuts = (float(cut) if "." in cut else int(cut) for cut in bands[2].split(",")[1:])
        return ColumnRef(test.subject).bands(*cuts)
    if isinstance(test.subject, ColumnValue):
        return test.column
    return ByValue(name=test.column, of=test.subject)
