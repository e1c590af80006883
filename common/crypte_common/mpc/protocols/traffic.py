"""The bytes that a plan will move between the servers, both ways, to within about a quarter."""

from collections.abc import Iterable, Sequence

from crypte_common import limits
from crypte_common.errors import LimitExceeded
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, OT_BYTES, TO_NUMBER_BYTES
from crypte_common.mpc.mechanisms.table import mechanism_for
from crypte_common.mpc.protocols.scan import batches_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.query.predicates import gates_of
from crypte_common.schema import Schema


def traffic(
    physical: PhysicalPlan, ciphertext_bytes: int, passes: Iterable[tuple[Sequence[Tally], int]]
) -> int:
    """`passes` holds the tallies and the number of rows of each pass of the scan."""
    if not physical.needs_rounds:
        return (ciphertext_bytes + 8 * sum(step.results for step in physical.steps)) * 4 // 3
    measuring = sum(
        mechanism_for(step, physical.noise, physical.rows).traffic() for step in physical.steps
    )
    scanning = sum(rows * per_row(tallies, physical.schema) for tallies, rows in passes)
    holding = physical.rows * GATE_BYTES * gates_of(physical.row_facts)
    return int(ciphertext_bytes + scanning + holding + measuring)


def check_size(physical: PhysicalPlan, scan_bytes: int | None, server: str) -> None:
    """The limits that depend on the rows. A cache or an index may go, so neither counts here."""
    physical.check_rows()
    mechanisms = (mechanism_for(step, physical.noise, physical.rows) for step in physical.steps)
    at_home = sum(mechanism.bytes_per_row for mechanism in mechanisms)  # never on a cluster
    scanned = per_row(physical.scanned, physical.schema)
    in_all = limits.CLUSTER_SCAN_BYTES if physical.on_cluster else limits.SCAN_BYTES
    for each, default in ((at_home, limits.SCAN_BYTES), (at_home + scanned, in_all)):
        if (size := physical.rows * each) > (most := scan_bytes or default):
            cheaper = "Read a quantile from a histogram with `bins`, group" if at_home else "Group"
            raise LimitExceeded(
                f"A scan of {physical.rows:,} rows would move {size:,.0f} bytes between the "
                f"servers, past the limit of {most:,}. {cheaper} by fewer columns, or ask the "
                f"operator to raise CRYPTE_{server.upper()}_SCAN_BYTES."
            )


def per_row(tallies: Sequence[Tally], schema: Schema) -> float:
    batches = batches_of(tallies, schema)
    size = GATE_BYTES * gates_of(each for batch in batches for each in batch.predicates)
    for batch in batches:
        size += 2 * OT_BYTES * len(batch.codes) + 2 * batch.vector_bytes * bool(batch.codes)
        if batch.digits:
            columns = {summand.column: len(digits) for summand, digits in batch.digits.items()}
            squared = sum(len(digits) for s, digits in batch.digits.items() if s.power == 2)
            size += TO_NUMBER_BYTES * (sum(columns.values()) + 2 * squared + 2 * len(batch.tallies))
        else:
            size += sum(
                OT_BYTES + 1 + tally.cells * TO_NUMBER_BYTES / 128 for tally in batch.tallies
            )
    return size
