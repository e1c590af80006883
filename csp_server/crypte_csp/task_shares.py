"""The CSP's shares of the tasks of a scan, which any replica stores and any other adds up.

A task may run more than once, and each run gives fresh shares. The AS names the one whose other
share it holds. A share serves one order, and is deleted then.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from sqlalchemy import delete, insert, select

from crypte_common.errors import Unavailable
from crypte_common.mpc.protocols.segment_cells import fingerprint
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.measures import Tally
from crypte_common.server.database import Database
from crypte_common.wire.orders import Order, Runs, TaskOrder
from crypte_csp.row_shares import MARK_BYTES, require_unseen
from crypte_csp.vault import Vault

_LIFETIME = timedelta(days=7)  # of the shares of a scan that was given up
_READ_AT_ONCE = 64


class TaskShares:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault
        self._table = database.tables["task_shares"]

    def keep(
        self,
        task: TaskOrder,
        segment_id: str,
        tallies: Sequence[Tally],
        rows: int,
        seen: set[bytes],
        share: Numbers,
    ) -> None:
        order, now, data = task.order, datetime.now(UTC), share.to_bytes()
        expired = delete(self._table).where(self._table.c.kept < (now - _LIFETIME).isoformat())
        with self._database.writing() as connection:
            connection.execute(expired)
            kept = insert(self._table).values(
                attempt=order.attempt,
                run=task.run,
                dataset_id=order.dataset_id,
                segment_id=segment_id,
                scan=task.scan,
                task=task.task,
                tallies=fingerprint(tallies),
                rows=rows,
                blocks=b"".join(seen),
                kept=now.isoformat(),
                share=self._vault.encrypt(connection, data, "task_shares", order.attempt, task.run),
            )
            connection.execute(kept)

    def add_up(
        self,
        order: Order,
        segment_id: str,
        scan: int,
        count: int,
        tallies: Sequence[Tally],
        named: Runs,
    ) -> Numbers:
        """For each of `count` pieces, the sum of one run of each task, with no gap or repeat."""
        table, nothing = self._table, Numbers.zeros(sum(tally.cells for tally in tallies), False)
        totals, pieces = (
            [nothing] * count,
            dict(zip(named.runs, named.pieces, strict=True)),
        )
        own = {"segment_id": segment_id, "attempt": order.attempt, "scan": scan}
        alike = select(table).filter_by(**own, tallies=fingerprint(tallies))
        found, rows, marks = {}, 0, []
        with self._database.reading() as connection:
            for start in range(0, len(named.runs), _READ_AT_ONCE):
                wanted = table.c.run.in_(named.runs[start : start + _READ_AT_ONCE])
                for row in connection.execute(alike.where(wanted)):
                    share = self._vault.decrypt(row.share, "task_shares", row.attempt, row.run)
                    totals[pieces[row.run]] += Numbers.from_bytes(share, False)
                    found[row.task], rows = row.run, rows + row.rows
                    starts = range(0, len(row.blocks), MARK_BYTES)
                    marks += [row.blocks[at : at + MARK_BYTES] for at in starts]
        with self._database.writing() as connection:
            connection.execute(delete(table).filter_by(**own))
        if found != {task: run for task, run in enumerate(named.runs) if run} or rows != named.rows:
            raise Unavailable(
                "The CSP lacks its share of a task of this scan. Its replicas must share one "
                "database, and run one release. This attempt was not charged."
            )
        require_unseen(set(), marks)
        return Numbers.stack(totals).map(np.transpose)
