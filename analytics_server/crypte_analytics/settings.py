"""The AS's own settings."""

from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from crypte_common.server.settings import ServerSettings


class ClusterSettings(BaseSettings):
    """All that a scheduler or a worker is given."""

    model_config = ServerSettings.model_config | SettingsConfigDict(env_prefix="CRYPTE_ANALYTICS_")

    scheduler: str | None = None
    cluster_dir: Path | None = None

    @property
    def cluster_files(self) -> tuple[Path, Path]:
        assert self.cluster_dir
        return self.cluster_dir / "cluster.crt", self.cluster_dir / "cluster.key"

    @model_validator(mode="after")
    def _check_cluster(self) -> Self:
        if self.scheduler:
            address = urlsplit(self.scheduler)
            if address.scheme != "tls" or not address.hostname or address.port is None:
                raise ValueError("SCHEDULER must look like tls://HOST:PORT")
            if not self.cluster_dir:
                raise ValueError("SCHEDULER needs CLUSTER_DIR, the folder of the cluster's key")
        return self


class Settings(ServerSettings, ClusterSettings):
    model_config = ClusterSettings.model_config

    port: int = 8000
    csp_url: str  # or one for each replica, with commas between them
    precompute: bool = True
    watch_csp: bool = True  # compare with the CSP unasked, and not only when a request needs it
    shutdown_seconds: float = Field(20, ge=0)

    @property
    def csp_urls(self) -> tuple[str, ...]:
        return tuple(url.strip() for url in self.csp_url.split(","))
