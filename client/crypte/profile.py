"""Where the two servers are, and how to prove who is calling."""

import json
import os
from pathlib import Path

from pydantic import Field

from crypte.files import FilePath, read_toml, using_file
from crypte_common.errors import InvalidInput
from crypte_common.model import Model, validating

_PATHS = ("analytics_ca", "csp_ca", "receipts_dir")


class Profile(Model):
    analytics_url: str | None = None
    csp_url: str | None = None
    token: str | None = Field(None, repr=False)  # issued by the AS, and sent only there
    csp_token: str | None = Field(None, repr=False)  # the CSP operator's, and sent only there
    analytics_ca: Path | None = None
    csp_ca: Path | None = None
    receipts_dir: Path | None = None  # where an owner remembers which files it has uploaded

    def save(self, path: Path) -> None:
        fields = self.model_dump(mode="json", exclude_none=True)
        lines = (
            f"{key} = {json.dumps(text, ensure_ascii=False)}\n" for key, text in fields.items()
        )
        with using_file(path):
            path.touch(mode=0o600)
            path.chmod(0o600)
            path.write_text("".join(lines), encoding="utf-8")


def load_profile(source: Profile | FilePath | None, overrides: dict[str, object]) -> Profile:
    """Arguments win. A profile that is named stands alone; otherwise the environment counts."""
    if isinstance(source, Profile):
        fields = source.model_dump()
    elif source is not None:
        fields = _read(Path(source))
    else:
        fields = _read(Path(path)) if (path := os.environ.get("CRYPTE_PROFILE")) else {}
        variables = {key: os.environ.get(f"CRYPTE_{key.upper()}") for key in Profile.model_fields}
        fields |= {key: value for key, value in variables.items() if value}
    with validating("profile"):
        profile = Profile.model_validate(fields | overrides)
    if not (profile.analytics_url or profile.csp_url):
        raise InvalidInput(
            "No servers are set. Set CRYPTE_PROFILE to a profile file (`crypte up` writes one), "
            "or set CRYPTE_ANALYTICS_URL, CRYPTE_CSP_URL and CRYPTE_TOKEN."
        )
    return profile


def _read(path: Path) -> dict[str, object]:
    fields = read_toml(path)
    return fields | {key: path.parent / str(fields[key]) for key in _PATHS if key in fields}
