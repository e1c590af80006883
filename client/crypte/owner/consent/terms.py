"""What an owner agrees to by uploading, in plain sentences."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Self

from crypte.answers.text_tables import printable
from crypte_common.accounting.budget import Amount, plain
from crypte_common.model import DatasetName, Model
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
        )

    @property
    def unit(self) -> str:
        """The unit of privacy."""
        if self.rows_per_person is None:
            return "one row"
        return f"one person's rows within one upload, at most {self.rows_per_person:,}"

    @property
    def amounts(self) -> dict[str, Decimal]:
        """The dataset's epsilon and delta, by name."""
        return {"epsilon": self.budget, "delta": self.delta}

    @property
    def loose(self) -> dict[str, Decimal]:
        """The amounts that promise so little that an owner must accept them by name."""
        return {name: value for name, value in self.amounts.items() if value > _ORDINARY[name]}

    def changes_from(self, earlier: Terms) -> Iterator[str]:
        """But for the CSP's address, which says little without the keys."""
        for name, value in self.amounts.items():
            if (before := earlier.amounts[name]) != value:
                yield f"The budget's {name} was {plain(before)}, and is now {plain(value)}."
        if earlier.unit != self.unit:
            yield f"The unit of privacy was {earlier.unit}, and is now {self.unit}."
        if earlier.columns != self.columns:
            yield f"The schema has changed. Its columns were {_listed(earlier.columns)}."
        elif earlier.schema_fingerprint != self.schema_fingerprint:
            yield "The schema has changed, though its columns have the same names."

    def __str__(self) -> str:
        repeated = "with k rows" if self.rows_per_person is None else "in k uploads"
        lines = [
            f"All answers together may spend epsilon {plain(self.budget)} "
            f"and delta {plain(self.delta)}.",
            *(
                f"With {name} above {plain(_ORDINARY[name])}, answers may give single rows away."
                for name in self.loose
            ),
            f"The unit of privacy is {self.unit}.",
            f"Someone {repeated} is protected at k times epsilon"
            + (", and a larger delta." if self.delta else "."),
            f"These columns are uploaded, encrypted: {_listed(self.columns)}.",
            f"The CSP at {self.csp_url} holds the keys. "
            "Together with the Analytics Server, it could read every row.",
        ]
        return "\n  ".join([f"The terms of the dataset {self.dataset}:", *map(printable, lines)])

    __repr__ = __str__


def _listed(names: tuple[str, ...]) -> str:
    """In quotes, so that no name can pass for a sentence of the terms."""
    return ", ".join(map(repr, names))
