"""Settings that both servers take, from the environment. None has a secret for a default."""

from pathlib import Path

from pydantic import ByteSize, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from crypte_common import limits


class ServerSettings(BaseSettings):
    model_config = SettingsConfigDict(hide_input_in_errors=True, env_ignore_empty=True)

    state_dir: Path
    pairing_dir: Path
    database_url: SecretStr | None = None  # PostgreSQL, in place of SQLite in `state_dir`
    rows_url: SecretStr | None = None  # a folder or an object store for blocks of rows
    host: str = "127.0.0.1"
    port: int
    operator_token: SecretStr | None = Field(None, min_length=32)
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tls_names: str = ""
    requests_per_second: int = Field(limits.REQUESTS_PER_SECOND, ge=1, le=10**6)
    scan_bytes: ByteSize | None = Field(None, ge=1)

    @field_validator("port")  # a bound on the field would be lost to each server's default
    @classmethod
    def _is_a_port(cls, port: int) -> int:
        if not 0 <= port <= 65535:
            raise ValueError("a port is a number from 0 to 65535")
        return port

    @property
    def server(self) -> str:
        return self.model_config["env_prefix"].split("_")[1].lower()

    @property
    def sqlite_file(self) -> Path:
        return self.state_dir / f"{self.server}.db"

    @property
    def operator_secret(self) -> str | None:
        return self.operator_token.get_secret_value() if self.operator_token else None

    @property
    def credential_file(self) -> Path:
        """The AS's credential for the CSP: the CSP writes it, and the AS reads it."""
        return self.pairing_dir / "credential"

    @property
    def csp_certificate_file(self) -> Path:
        return self.pairing_dir / "csp.crt"
