"""From a stored answer to all that is shown of it."""

from collections.abc import Iterator, Mapping
from itertools import takewhile

from crypte_common.errors import InvalidInput
from crypte_common.estimation.evidence import estimates_of, evidence_of
from crypte_common.estimation.tables import flagging_subtotals, tabulate
from crypte_common.model import UNNAMED
from crypte_common.presentation.charts import Charts
from crypte_common.presentation.hiding import SmallGroups
from crypte_common.presentation.rows import Rows, rows_of
from crypte_common.presentation.shown import ChartKind, Presentation, Table
from crypte_common.presentation.titles import Titles
from crypte_common.query.conditions import ALWAYS
from crypte_common.query.expressions import columns_in
from crypte_common.query.plan import SINGLE, Plan
from crypte_common.query.wording import condition_in_words, in_words, periods_in_words
from crypte_common.schema.columns import PERIOD
from crypte_common.wire.queries import Released

USUAL_CONFIDENCE = 0.95


def payers_of(answer: Released) -> str:
    """The periods that paid for it."""
    evidence = evidence_of(answer)
    every = column.periods if (column := evidence.definition.periods) else ()
    people = next(iter(evidence.plans.tables.values())).plan.people
    if people and PERIOD in columns_in(people.where):  # those between them are not in its schema
        every = tuple(each for period in every for each in (period, UNNAMED))
    return periods_in_words(answer.periods, every)


class Presenter:
    def __init__(
        self, answer: Released, confidence: float | None = None, hide_below: int | None = None
    ) -> None:
        self._answer, self._evidence = answer, evidence_of(answer)
        self._estimates = estimates_of(answer, confidence := confidence or USUAL_CONFIDENCE)
        self.level, self._small = f"{confidence * 100:g}%", None
        self._simulated: set[str] = set()
        if hide_below is not None:
            self._small = SmallGroups(estimates_of(answer, None), hide_below)

    def whole(
        self, title: str | None = None, titles: Mapping[str, str] | None = None
    ) -> Presentation:
        answer, names, titles = self._answer, list(self._evidence.plans.tables), titles or {}
        if unknown := titles.keys() - names:
            raise InvalidInput(f"No table {min(unknown)!r}. The tables are: {', '.join(names)}.")
        return Presentation.model_construct(
            id=answer.id,
            dataset=answer.dataset,
            answered=answer.answered,
            title=title or self._evidence.definition.description or answer.dataset,
            about=self.about(),
            level=self.level,
            notes=answer.notes,
            is_set=names != [SINGLE],
            tables=tuple(self.table(name, titles.get(name)) for name in names),
        )

    def about(self) -> str:
        answer, person = self._answer, self._evidence.definition.person
        price = [f"Epsilon {answer.epsilon:f}"]
        price += [f"delta {answer.delta:f}"] * bool(answer.delta)
        price += [f"Gaussian noise of rho {answer.rho or 0:.6g}"] * bool(answer.rho)
        if answer.periods and answer.epsilon:
            price.append(f"paid by {'each of ' * (len(answer.periods) > 1)}{payers_of(answer)}")
        if joined := self._evidence.joined:
            price.append(f"also paid by the dataset {joined.dataset}")
        # Each person is padded to the cap, so only the number of people is known.
        count = answer.dataset_rows // (person.max_rows if person else 1)
        nouns = ("person", "people") if person else ("row", "rows")
        counted = f"{count:,} {nouns[count != 1]}"
        if self._evidence.across_uploads and count > 1:  # unlike the tables, it is not matched
            counted += ", counted once for each upload"
        return f"{', '.join(price)} · {answer.dataset}, {counted}"

    def table(
        self,
        name: str,
        title: str | None = None,
        *,
        kind: ChartKind | None = None,
        charted: bool = True,
        flagged: bool = False,
    ) -> Table:
        """If `flagged`, each grouping of a rollup gets a last column: 1 where it is summed."""
        bindings = self._estimates.physical.bindings
        # Intervals depend on the order of their simulation, and must agree wherever they are shown.
        for earlier in takewhile(name.__ne__, bindings):
            if earlier not in self._simulated:
                tabulate(bindings[earlier], self._estimates)
            self._simulated.add(earlier)
        self._simulated.add(name)
        binding = bindings[name]
        binding = flagging_subtotals(binding) if flagged else binding
        plan, periods = binding.plan, self._evidence.definition.periods
        titles = Titles(plan, self._evidence.definition)
        rows = rows_of(name, binding, self._estimates, self._small)
        return Table(
            name=name,
            title=title or titles.title(),
            asked=self._evidence.sql.get(name)
            or (titles.title() if rows.are_ranges else in_words(plan)),
            headings=tuple(column.heading for column in rows.columns),
            rows=tuple(zip(*(column.cells for column in rows.columns), strict=True)),
            total=rows.depths.index(0) if plan.by and 0 in rows.depths else None,
            notes=tuple(self._notes(rows, plan)),
            charts=Charts(rows, plan, titles, self.level, periods).all(kind) if charted else (),
        )

    def _notes(self, rows: Rows, plan: Plan) -> Iterator[str]:
        cells = [cell for column in rows.columns for cell in column.cells]
        if plan.having != ALWAYS:
            yield f"A row is shown only if, with noise, {condition_in_words(plan.having)}."
        if not cells:
            yield "The answer has no rows."
        elif not any(column.heading.interval_names for column in rows.columns):
            yield "Noise went into this answer too, though it has no interval."
        elif any(cell.swamped or cell.low != cell.high for cell in cells):
            yield f"The {self.level} intervals cover the noise, not sampling error."
        if any(cell.swamped for cell in cells):
            yield "A swamped value is mostly noise."
        if self._small and any(cell.role == "hidden" for cell in cells):
            yield f"Values of groups with a noisy count below {self._small.least:,} are hidden."
