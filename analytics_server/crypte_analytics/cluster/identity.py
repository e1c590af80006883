"""The cluster's one TLS key. Every link presents it and trusts nothing else."""

import ssl

from distributed import Security

from crypte_analytics.settings import ClusterSettings
from crypte_common.errors import InvalidInput
from crypte_common.server import tls


def renew(settings: ClusterSettings) -> None:
    """For the scheduler: make the key, unless there is one that can serve."""
    tls.self_signed(settings.cluster_files, ["crypte-cluster"], renew=True, for_clients=True)


def security(settings: ClusterSettings) -> Security:
    certificate, key = settings.cluster_files
    if not (certificate.exists() and key.exists()):
        raise InvalidInput(
            f"{certificate} or its key is missing: start the scheduler, and copy its CLUSTER_DIR."
        )
    tls.check_pair(certificate, key)
    files = {"tls_ca_file": str(certificate)}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": str(certificate), f"tls_{role}_key": str(key)}
    return Security(require_encryption=True, tls_min_version=ssl.TLSVersion.TLSv1_3, **files)
