"""The owner's own memory of the terms that it agreed to, and of the CSPs that it confirmed.

It is in the user's state folder, beside the receipts' default place, whatever `receipts_dir` says.
An invitation can set that key: to a folder of ready-made consent, or to one with no memory.
"""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_state_path
from pydantic import ValidationError, model_validator

from crypte.files import using_file
from crypte.owner.consent.terms import Terms
from crypte_common.model import Model, digest


class Agreement(Model):
    version: Literal[2] = 2
    terms: Terms
    dataset_id: str | None
    # By fingerprint: whether they came under a certificate that the CSP's operator vouched for.
    keys: dict[str, bool]

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: Any) -> Any:
        match stored:
            case {"version": 1, "terms": terms, "key_fingerprint": str(keys), "confirmed": known}:
                return {"terms": terms, "dataset_id": None, "keys": {keys: known}}
        return stored


class Agreements:
    """One dataset's, under each server's address: swapping one makes no upload the first."""

    def __init__(self, analytics_url: str, csp_url: str, dataset: str) -> None:
        self._paths = _path("AS", analytics_url, dataset), _path("CSP", csp_url, dataset)
        self._stored: dict[Path, Agreement] = {}
        self.damaged: list[Path] = []
        for path in self._paths:
            with using_file(path), suppress(FileNotFoundError):
                try:
                    self._stored[path] = Agreement.model_validate_json(path.read_bytes())
                except ValidationError:
                    self.damaged.append(path)
        self.earlier = list(self._stored.values())

    def keep(self, agreement: Agreement) -> None:
        for path in self._paths:
            if self._stored.get(path) != agreement:
                _write(path, agreement.model_dump_json(indent=2))


class Mark:
    """A fact that is remembered or not. A damaged mark counts as none."""

    def __init__(self, *fact: str) -> None:
        self._path, self._text = _path(*fact), "\n".join(fact)

    def is_set(self) -> bool:
        with using_file(self._path):
            return self._path.exists() and self._path.read_bytes() == self._text.encode()

    def set(self) -> None:
        _write(self._path, self._text)


def _path(*key: str) -> Path:
    return user_state_path("crypte") / "terms" / "v1" / digest(*key)


def _write(path: Path, text: str) -> None:
    """In one step, since another upload may be reading it."""
    draft = path.with_suffix(f".{secrets.token_hex(8)}")
    with using_file(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
