"""A noisy answer, with what it cost."""

from crypte_common.columns import Value
from crypte_common.errors import InvalidInput
from crypte_common.messages import Answer


class Result(Answer):
    @property
    def value(self) -> Value | None:
        """The one value of an answer that has one row and one column."""
        if len(self.rows) != 1 or len(self.columns) != 1:
            raise InvalidInput(
                f"The answer has {len(self.rows)} rows and {len(self.columns)} columns, "
                "not one value. Use to_dicts()."
            )
        return self.rows[0][0]

    def to_dicts(self) -> list[dict[str, Value | None]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]
