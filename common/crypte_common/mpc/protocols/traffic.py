"""The bytes that a plan will move between the servers, both ways, to within about a quarter."""

from collections.abc import Sequence

from crypte_common import limits
from crypte_common.errors import LimitExceeded
from crypte_common.mpc.circuits.polynomials import transfers_for
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, OT_BYTES, TO_NUMBER_BYTES
from crypte_common.mpc.mechanisms.table import mechanism_for
from crypte_common.mpc.mechanisms.zooming import bytes_per_row
from crypte_common.mpc.protocols.query import Program
from crypte_common.mpc.protocols.scan import batches_of
from crypte_common.planner.measures import Tally
from crypte_common.query.predicates import gates_of
from crypte_common.schema import Schema


def traffic(program: Program, ciphertext_bytes: int, scanning: float) -> int:
    """`scanning` is what its passes move."""
    physical = program.physical
    if not program.needs_rounds:
        return (ciphertext_bytes + 8 * sum(step.results for step in physical.steps)) * 4 // 3
    measuring = sum(
        mechanism_for(step, physical.noise, physical.rows).traffic() for step in physical.steps
    )
    return int(ciphertext_bytes + scanning + _zooming(program) + measuring)


def check_size(program: Program, has_cluster: bool, scan_bytes: int | None, server: str) -> None:
    """The limits that depend on the rows. A cache or an index may go, so neither counts here."""
    program.physical.check_rows()
    at_home = _zooming(program)  # never on a cluster
    scanned = sum(x.order.rows * per_row(x.plan.scanned, x.plan.schema) for x in program.segments)
    in_all = limits.CLUSTER_SCAN_BYTES if has_cluster else limits.SCAN_BYTES
    for size, default in ((at_home, limits.SCAN_BYTES), (at_home + scanned, in_all)):
        if size > (most := scan_bytes or default):
            cheaper = "Read a quantile from a histogram with `bins`, group" if at_home else "Group"
            raise LimitExceeded(
                f"A scan of {program.physical.rows:,} rows would move {size:,.0f} bytes between "
                f"the servers, past the limit of {most:,}. {cheaper} by fewer columns, or ask the "
                f"operator to raise CRYPTE_{server.upper()}_SCAN_BYTES."
            )


def _zooming(program: Program) -> float:
    return sum(
        each.order.rows
        * (
            GATE_BYTES * gates_of(each.plan.row_facts)
            + sum(bytes_per_row(zoom, rows) for zoom, rows in each.plan.zooms.items())
        )
        for each in program.segments
    )


def per_row(tallies: Sequence[Tally], schema: Schema) -> float:
    batches = batches_of(tallies, schema)
    size = GATE_BYTES * gates_of(each for batch in batches for each in batch.predicates)
    for batch in batches:
        size += 2 * OT_BYTES * len(batch.codes) + 2 * batch.vector_bytes * bool(batch.codes)
        if batch.terms:
            transfers, numbers = transfers_for(batch.terms)
            size += OT_BYTES * transfers + 8 * numbers + TO_NUMBER_BYTES * 2 * len(batch.tallies)
        else:
            size += sum(
                OT_BYTES + 1 + tally.cells * TO_NUMBER_BYTES / 128 for tally in batch.tallies
            )
    return size
