"""The newest ledger entry that this user has seen of each dataset.

It is what notices that both servers have gone back in time. It is kept by the dataset's id. A
query names its dataset only by name, so each AS also has a folder of the ids last seen there.
"""

import secrets
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from crypte.files import using_file
from crypte_common.accounting.chain import MOST_WITNESSES, Witness
from crypte_common.errors import InvalidInput
from crypte_common.model import digest


class LedgerHeads:
    def __init__(self, analytics_url: str | None) -> None:
        self._server = digest((analytics_url or "").rstrip("/"))
        self._unsaved: dict[Path, str] = {}  # without a writable folder, this client still knows

    def of(self, dataset_id: str) -> Witness | None:
        with suppress(InvalidInput):  # a damaged file counts as none
            return Witness.from_text(self._read(self._heads / digest(dataset_id)))
        return None

    def among(self, names: Collection[str]) -> list[Witness]:
        known = {path.name for path in self._unsaved}
        with suppress(OSError):
            known.update(path.name for path in self._ids.iterdir())
        found = (self.of(self._read(self._ids / name)) for name in known.intersection(names))
        return [witness for witness in found if witness][:MOST_WITNESSES]

    def link(self, seen: Witness) -> None:
        if self._read(path := self._ids / seen.dataset) != seen.dataset_id:
            self._write(path, seen.dataset_id)

    def advance(self, seen: Witness) -> None:
        """Only for a ledger that is known to hold the earlier head."""
        earlier = self.of(seen.dataset_id)
        if seen.head.number > (earlier.head.number if earlier else 0):
            self._write(self._heads / digest(seen.dataset_id), seen.text)

    def forget(self, dataset_id: str) -> None:
        self._unsaved.pop(path := self._heads / digest(dataset_id), None)
        if self._read(path):
            with using_file(path):
                path.unlink()

    @property
    def _heads(self) -> Path:
        return user_state_path("crypte") / "ledgers" / "v1" / "heads"

    @property
    def _ids(self) -> Path:
        return self._heads.with_name(self._server)

    def _read(self, path: Path) -> str:
        with suppress(OSError, ValueError):
            return self._unsaved.get(path) or path.read_text("ascii")
        return ""

    def _write(self, path: Path, text: str) -> None:
        """In one step, since another client may be reading it."""
        draft = path.with_suffix(f".{secrets.token_hex(8)}")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_text(text)
            draft.replace(path)
            self._unsaved.pop(path, None)
        except OSError:
            self._unsaved[path] = text
            with suppress(OSError):
                draft.unlink()
