"""An answer without its numbers. Each attempt stores one, so that whichever the CSP has charged
can be completed, whatever has been uploaded, revised or dropped since."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from crypte_analytics.query.prepared import Prepared
from crypte_analytics.store.answers import Opened
from crypte_common.accounting.chain import Entry, Witness
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.evidence import estimates_of, evidence_of
from crypte_common.estimation.tables import tabulate_all
from crypte_common.model import UNNAMED
from crypte_common.planner.physical import PhysicalPlan, plan_tables
from crypte_common.query.contents import names_read
from crypte_common.schema import Schema
from crypte_common.schema.columns import CodesColumn
from crypte_common.wire.orders import Release
from crypte_common.wire.queries import Evidence, SetAnswer


def draft_of(prepared: Prepared, query_id: str, threshold_id: str | None = None) -> SetAnswer:
    physical, info, tables = prepared.physical, prepared.info, prepared.question.each_table
    return SetAnswer(
        id=query_id,
        dataset=info.name,
        epsilon=physical.epsilon,
        delta=physical.delta,
        rho=physical.rho,
        noise=physical.noise,
        source=prepared.source,
        dataset_rows=physical.rows,
        snapshot=prepared.snapshot.id,
        answered=datetime.now(UTC),
        periods=tuple(period for period in prepared.periods if period != UNNAMED),
        notes=prepared.notes,
        tables={},
        evidence=Evidence(
            definition=_schema_to_keep(physical),
            plans=physical.plans,
            sql={name: table.sql for name, table in tables.items() if table.sql},
            period_rows=physical.period_rows,
            renyi_order=physical.renyi_order,
            threshold_id=threshold_id,
            ledger=Witness(dataset=info.name, dataset_id=info.id, head=prepared.snapshot.head),
            joined=prepared.right and prepared.right.witness,
            across_uploads=prepared.cap_holds_across_uploads,
            model=prepared.question.model,
            measured=b"",
        ),
    )


def draft_of_old_attempt(prepared: Prepared, query_id: str, opened: Opened) -> SetAnswer:
    """An earlier release stored only these facts, and knew neither periods nor revisions."""
    now, schema = prepared.physical, prepared.info.revisions[0]
    noise = "independent" if opened.renyi_order else prepared.question.noise  # as it was then
    physical = plan_tables(now.plans, schema, now.epsilon, noise, opened.renyi_order)
    then = replace(
        prepared, program=replace(prepared.program, physical=replace(physical, rows=opened.rows))
    )
    facts = {"snapshot": opened.snapshot, "source": prepared.source, "notes": ()}
    return draft_of(then, query_id, opened.threshold_id).model_copy(update=facts)


def completed(
    draft: SetAnswer, measured: bytes, release: Release | None, physical: PhysicalPlan | None = None
) -> SetAnswer:
    """`physical` spares planning the draft again."""
    evidence = evidence_of(draft)
    ledger = _after(evidence.ledger, release.entries if release else ())
    joined = _after(evidence.joined, release.joined_entries if release else ())
    evidence = evidence.model_copy(
        update={"measured": measured, "ledger": ledger, "joined": joined}
    )
    answer = draft.model_copy(update={"evidence": evidence, "answered": datetime.now(UTC)})
    values = np.frombuffer(measured, "<i8")
    estimates = Estimates(physical, values, None) if physical else estimates_of(answer, None)
    return answer.model_copy(update={"tables": tabulate_all(estimates)})


def _after(ledger: Witness | None, entries: Sequence[Entry]) -> Witness | None:
    """As the answer left it."""
    return ledger.model_copy(update={"head": entries[-1].head}) if ledger and entries else ledger


def _schema_to_keep(physical: PhysicalPlan) -> Schema:
    """Without the long lists that no table reads, which could be most of each answer's bytes."""
    schema = physical.schema
    unread = {name for name, column in schema.columns.items() if isinstance(column, CodesColumn)}
    for table in physical.plans.tables.values() if unread else ():
        unread -= names_read(table.plan)
    kept = {name: column for name, column in schema.columns.items() if name not in unread}
    return schema.but(columns=kept) if unread and kept else schema
