"""A container's health check. Its argument is the prefix of the server's settings.

It runs every few seconds, so it imports the standard library alone.
"""

import os
import ssl
import sys
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection


def check(prefix: str) -> None:
    self_signed = f"{os.environ[f'{prefix}_STATE_DIR']}/tls.crt"
    context = ssl.create_default_context(
        cafile=os.environ.get(f"{prefix}_TLS_CERTIFICATE") or self_signed
    )
    # An operator's own certificate need not name loopback, nor come with its root.
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    port = int(os.environ[f"{prefix}_PORT"])
    connection = HTTPSConnection("127.0.0.1", port, timeout=4, context=context)
    connection.request("GET", "/health")
    if (status := connection.getresponse().status) != HTTPStatus.OK:
        raise HTTPException(f"/health replied {status}")


if __name__ == "__main__":
    try:
        check(sys.argv[1])
    except (OSError, HTTPException) as error:
        sys.exit(f"Unhealthy: {error}")
