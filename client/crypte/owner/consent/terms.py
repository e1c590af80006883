"""What an owner agrees to by uploading, in plain sentences."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Self

from crypte.answers.privacy_unit import PrivacyUnit
from crypte.answers.text_tables import printable
from crypte.owner.consent.additions import additions
from crypte_common.accounting.budget import Amount, plain, times
from crypte_common.model import OMITTED_IF_EMPTY, DatasetName, Model, Name, PeriodName
from crypte_common.schema import Schema
from crypte_common.wire.datasets import DatasetInfo

_ORDINARY = {"epsilon": Decimal(10), "delta": Decimal("1e-4")}


class Terms(Model):
    """A dataset's terms, as its CSP states them. Print it to read them."""

    dataset: DatasetName
    budget: Amount
    delta: Amount
    rows_per_person: int | None  # None if the unit of privacy is one row
    columns: tuple[str, ...]
    schema_fingerprint: str
    csp_url: str
    periods: tuple[PeriodName, ...] = ()  # dropped ones too, since their answers are out
    lifetime_budget: Amount | None = None
    has_ids: Annotated[bool, OMITTED_IF_EMPTY] = False  # whether masked hashes of ids are uploaded
    register_name: Annotated[Name | None, OMITTED_IF_EMPTY] = None

    @classmethod
    def of(cls, info: DatasetInfo, csp_url: str) -> Self:
        schema = info.definition
        return cls(
            dataset=info.name,
            budget=info.budget.total,
            delta=info.delta.total,
            rows_per_person=schema.person.max_rows if schema.person else None,
            columns=tuple(schema.columns),
            schema_fingerprint=schema.fingerprint,
            csp_url=csp_url,
            periods=tuple(period.name for period in info.periods),
            lifetime_budget=info.lifetime.total if info.lifetime else None,
            has_ids=schema.has_ids,
            register_name=schema.person.register_name if schema.person else None,
        )

    @property
    def unit(self) -> str:
        """The unit of privacy."""
        return str(self._unit)

    @property
    def amounts(self) -> dict[str, Decimal]:
        """The epsilon and delta of the dataset, or of each of its periods, by name."""
        return {"epsilon": self.budget, "delta": self.delta}

    @property
    def loose(self) -> dict[str, Decimal]:
        """The amounts that promise so little that an owner must accept them by name.

        The figure for all periods is never one. Someone who is k units loses k times epsilon with
        or without periods, and a lifetime budget can only lower that.
        """
        return {name: value for name, value in self.amounts.items() if value > _ORDINARY[name]}

    def changes_from(self, earlier: Terms, revisions: Sequence[Schema] = ()) -> Iterator[str]:
        """But for new periods, and for the CSP's address, which says little without the keys."""
        if bool(earlier.periods) != bool(self.periods):
            yield f"The budget was for {earlier._scope}, and is now for {self._scope}."
        elif earlier.lifetime_budget != self.lifetime_budget:
            was, now = (plain(x) if (x := t.lifetime_budget) else "none" for t in (earlier, self))
            yield f"The lifetime budget was {was}, and is now {now}."
        for name, value in self.amounts.items():
            if (before := earlier.amounts[name]) != value:
                yield f"The budget's {name} was {plain(before)}, and is now {plain(value)}."
        if earlier.unit != self.unit:
            yield f"The unit of privacy was {earlier.unit}, and is now {self.unit}."
        if self.has_ids and not earlier.has_ids:
            yield "A masked hash of each person's id is now uploaded too, to link their rows."
        if self.register_name and self.register_name != earlier.register_name:
            yield f"The rows can now be linked and joined by the register {self.register_name!r}."
        if old := [x for x in revisions[:-1] if x.fingerprint == earlier.schema_fingerprint]:
            added = "; ".join(additions(old[0], revisions[-1])) or "nothing that is uploaded"
            yield f"The schema has been revised. That adds {added}."
        elif earlier.columns != self.columns:
            yield f"The schema has changed. Its columns were {_listed(earlier.columns)}."
        elif earlier.schema_fingerprint != self.schema_fingerprint:
            yield "The schema has changed, though its columns have the same names."

    def __str__(self) -> str:
        lines = [
            f"All answers together may spend epsilon {plain(self.budget)} "
            f"and delta {plain(self.delta)}{' in each period' * bool(self.periods)}.",
            *(
                f"With {name} above {plain(_ORDINARY[name])}, answers may give single rows away."
                for name in self.loose
            ),
            f"The unit of privacy is {self.unit}.",
            f"Someone {self._unit.repeated} is protected at k times epsilon"
            + (", and a larger delta." if self.delta else "."),
            *self._across_periods(),
            f"These columns are uploaded, encrypted: {_listed(self.columns)}.",
            *self._linking(),
            f"The CSP at {self.csp_url} holds the keys. "
            "Together with the Analytics Server, it could read every row"
            f"{', and tell whose it is' * self.has_ids}.",
        ]
        return "\n  ".join([f"The terms of the dataset {self.dataset}:", *map(printable, lines)])

    __repr__ = __str__

    @property
    def _unit(self) -> PrivacyUnit:
        has_periods = bool(self.periods)
        return PrivacyUnit(self.rows_per_person, self.has_ids, self.register_name, has_periods)

    def _linking(self) -> Iterator[str]:
        if not self.has_ids:
            return
        yield "So is a hash of each person's id, masked so that neither server alone can read it."
        if self.register_name:
            yield (
                f"The ids are those of the register {self.register_name!r}. By them your rows can "
                "be linked with other owners' rows, and joined with any other dataset of that "
                "register on these servers, now or later. A join spends from both budgets."
            )
        else:
            yield "By it a person's rows are linked across your uploads, and with no other owner's."
        yield (
            "Uploads made with Crypte 0.4.0 or earlier have no ids. Someone in k of those is "
            "protected as if they had k more ids."
        )

    @property
    def _scope(self) -> str:
        return "each period" if self.periods else "the whole dataset"

    def _across_periods(self) -> Iterator[str]:
        if not (count := len(self.periods)):
            return
        noun, once = "person" if self.rows_per_person else "row", self._unit.once
        yield (
            f"The promise is for each {noun} and period. The CSP's operator can open more periods, "
            "each with a fresh budget."
        )
        today = f"with today's {count:,} period{'s' * (count > 1)}"
        delta, worst = plain(times(self.delta, count)), self.lifetime_budget
        if worst:
            grows = f" Delta grows with each period: {today} it is {delta}." * bool(self.delta)
            yield (
                f"Someone who is in every period, {once}, is protected at epsilon "
                f"{plain(worst)}, the lifetime budget{'' if grows else ', and delta 0'}.{grows}"
            )
        else:
            summed = times(self.budget, count)
            yield (
                f"There is no lifetime budget, so the loss of someone who is in every period, "
                f"{once}, grows with each period: {today} it is up to epsilon "
                f"{plain(summed)} and delta {delta}."
            )
            # Whatever has a delta can open Gaussian noise later, under the same terms.
            if (worst := times(summed, count if self.delta else 1)) != summed:
                yield f"Gaussian noise that pools periods can raise that epsilon to {plain(worst)}."
        if worst > _ORDINARY["epsilon"] >= self.budget:
            yield "At that epsilon, answers may give such a person away."


def _listed(names: tuple[str, ...]) -> str:
    """In quotes, so that no name can pass for a sentence of the terms."""
    return ", ".join(map(repr, names))
