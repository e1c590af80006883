"""Where the two servers are, and how to prove who is calling."""

import json
import os
from pathlib import Path

from pydantic import Field

from crypte.files import FilePath, read_toml, using_file
from crypte_common.errors import InvalidInput
from crypte_common.model import Model, validating
from crypte_common.wire.certificates import Roots, as_text

_PATHS = ("analytics_ca", "csp_ca", "receipts_dir")


class Profile(Model):
    """The servers' addresses and certificates, and the caller's tokens."""

    analytics_url: str | None = None
    csp_url: str | None = None
    token: str | None = Field(None, repr=False)  # issued by the AS, and sent only there
    csp_token: str | None = Field(None, repr=False)  # the CSP operator's, and sent only there
    analytics_ca: Path | None = None
    csp_ca: Path | None = None
    analytics_certificate: str | None = Field(None, repr=False)  # PEM; `analytics_ca` wins
    csp_certificate: str | None = Field(None, repr=False)  # PEM; `csp_ca` wins
    receipts_dir: Path | None = None  # where an owner remembers which files it has uploaded

    @property
    def analytics_roots(self) -> Roots | None:
        """The certificates to trust at the AS. None stands for the system's."""
        return self.analytics_ca or self.analytics_certificate

    @property
    def csp_roots(self) -> Roots | None:
        """The certificates to trust at the CSP. None stands for the system's."""
        return self.csp_ca or self.csp_certificate

    def invitation(self, token: str) -> Profile:
        """A profile for the holder of `token`. It needs no other file, and has no other secret."""
        if not (self.analytics_url and self.csp_url):
            raise InvalidInput("An invitation needs `analytics_url` and `csp_url` in your profile.")
        return Profile(
            analytics_url=self.analytics_url,
            csp_url=self.csp_url,
            token=token,
            analytics_certificate=as_text(self.analytics_roots) if self.analytics_roots else None,
            csp_certificate=as_text(self.csp_roots) if self.csp_roots else None,
        )

    def save(self, path: Path) -> None:
        """Write it as TOML, tokens included, to a file that only you can read."""
        fields = self.model_dump(mode="json", exclude_none=True)
        lines = (
            f"{key} = {json.dumps(text, ensure_ascii=False)}\n" for key, text in fields.items()
        )
        with using_file(path):
            path.touch(mode=0o600)
            path.chmod(0o600)
            path.write_text("".join(lines), encoding="utf-8")


_VARIABLES = {key: f"CRYPTE_{key.upper()}" for key in Profile.model_fields}


def use_only(path: Path) -> None:
    """Make it this process's profile. No token from the environment may go to its servers."""
    for name in _VARIABLES.values():
        os.environ.pop(name, None)
    os.environ["CRYPTE_PROFILE"] = str(path)


def load_profile(source: Profile | FilePath | None, overrides: dict[str, object]) -> Profile:
    """Arguments win. A profile that is named stands alone; otherwise the environment counts."""
    if isinstance(source, Profile):
        fields = source.model_dump()
    elif source is not None:
        fields = _read(Path(source))
    else:
        fields = _read(Path(path)) if (path := os.environ.get("CRYPTE_PROFILE")) else {}
        variables = {key: os.environ.get(name) for key, name in _VARIABLES.items()}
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
