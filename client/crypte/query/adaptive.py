"""Sessions for questions that depend on earlier answers: the sparse vector, and the Ladder."""

import secrets
import warnings
from fractions import Fraction

from pydantic import TypeAdapter

from crypte.connection.modes import Mode, operation
from crypte.connection.session import Handle, Number, Session
from crypte.query.scope import Scope
from crypte_common.accounting.budget import Epsilon, split
from crypte_common.errors import BudgetExceeded, InvalidInput
from crypte_common.model import validating
from crypte_common.query.conditions import Condition, all_of
from crypte_common.query.terms import Count, Winner


class SparseVector(Handle[Mode]):
    """Its first question is charged, and the others are free. `id` and `asked` resume it."""

    def __init__(
        self,
        session: Session[Mode],
        scope: Scope,
        epsilon: Number,
        id: str | None = None,
        asked: int = 0,
    ) -> None:
        self._session, self._scope, self._epsilon = session, scope, epsilon
        self.id, self.asked = id or secrets.token_hex(16), asked

    @operation
    async def is_above(self, condition: Condition, threshold: int) -> bool:
        """Whether about `threshold` rows or more meet `condition`. True ends the session."""
        return await self._ask(condition, threshold)

    async def _ask(self, condition: Condition, threshold: int) -> bool:
        number = self.asked
        place = {"session": self.id, "question": number, "epsilon": self._epsilon}
        pick = {"kind": "above_threshold", "threshold": threshold, **place}
        plan = self._scope.filtered(condition).plan((), {"above": Winner()}, pick=pick)
        answer = await self._session.result(
            plan, self._epsilon, {"query_id": f"{self.id}.{number}"}
        )
        self.asked = max(self.asked, number + 1)
        for text in answer.notes:  # a bare True or False has no other place for them
            warnings.warn(text, stacklevel=5)
        return bool(answer.value)


class Ladder(Handle[Mode]):
    """Blum and Hardt's leaderboard (ICML 2015), on a sparse vector.

    A classifier gets a score only if it beats the best so far by about `margin` rows. Each of the
    `improvements` takes an equal share of epsilon: half to notice it, and half to measure it.
    """

    def __init__(
        self,
        session: Session[Mode],
        scope: Scope,
        truth: Condition,
        epsilon: Number,
        improvements: int,
        margin: int,
    ) -> None:
        if not (
            isinstance(improvements, int)
            and 1 <= improvements <= 1000
            and isinstance(margin, int)
            and margin >= 0
        ):
            raise InvalidInput(
                "A ladder takes 1 to 1,000 improvements, and a margin in whole rows."
            )
        with validating("epsilon"):
            total = TypeAdapter(Epsilon).validate_python(epsilon)
        self._session, self._scope, self._truth = session, scope, scope.checked(truth)
        self._shares, self._margin = split(total, [Fraction(1)] * 2 * improvements), margin
        self._watching: SparseVector[Mode] | None = None
        self._unscored: tuple[Condition, str] | None = None
        self.best = 0

    @operation
    async def submit(self, classifier: Condition) -> int | None:
        """The noisy number of rows that it gets right if that is a new best, or else None."""
        guess, truth = all_of(classifier), self._truth
        right = (guess & truth) | (~guess & ~truth)
        if self._unscored:  # an error came between noticing an improvement and measuring it
            again = self._unscored[0].model_dump() == right.model_dump()
            score = await self._score(*self._unscored)
            if again:
                return score
        if not self._shares:
            raise BudgetExceeded("The ladder has released all of its improvements.")
        if self._watching is None:
            self._watching = SparseVector(self._session, self._scope, self._shares.pop())
        if not await self._watching._ask(right, max(0, self.best + self._margin)):
            return None
        self._unscored, self._watching = (right, f"{self._watching.id}.score"), None
        return await self._score(*self._unscored)

    async def _score(self, right: Condition, query_id: str) -> int:
        plan = self._scope.filtered(right).plan((), {"count": Count()})
        answer = await self._session.result(plan, self._shares[-1], {"query_id": query_id})
        self._shares.pop()
        self._unscored, score = None, int(answer.value or 0)
        self.best = max(self.best, score)
        return score
