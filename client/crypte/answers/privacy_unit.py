"""What the guarantee hides, in the same words for owners and for readers of a release."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PrivacyUnit:
    max_rows: int | None = None  # None if the unit is one row
    across_uploads: bool = False
    register: str | None = None  # which counts only across uploads
    has_periods: bool = False

    def __str__(self) -> str:
        if self.max_rows is None:
            return "one row"
        if not self.across_uploads:
            return f"one person's rows within one upload, at most {self.max_rows:,}"
        owners = "all owners" if self.register else "one owner"
        period = " in one period" * self.has_periods
        return (
            f"all of one person's rows at {owners}{period}, of which at most {self.max_rows:,} "
            f"{'counts' if self.max_rows == 1 else 'count'}"
        )

    @property
    def repeated(self) -> str:
        """Who is k units: "Someone ..."."""
        if self.max_rows is None:
            return "with k rows"
        if not self.across_uploads:
            return "in k uploads"
        return "with k ids" if self.register else "at k owners, or with k ids,"

    @property
    def once(self) -> str:
        """Who is one unit in each of several periods."""
        if self.max_rows is None:
            return "with one row of each"
        if not self.across_uploads:
            return "in one upload of each"
        return "with one id in each" if self.register else "with one owner and id in each"
