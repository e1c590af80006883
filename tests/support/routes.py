"""The routes of a server, as its OpenAPI document lists them."""

from collections import defaultdict


def operations(server):
    """Each route under /v1, as "METHOD /template", with its OpenAPI description."""
    paths = server.request("GET", "/openapi.json", token=None).json()["paths"]
    assert {path for path in paths if not path.startswith("/v1/")} == {
        "/health",
        "/ready",
        "/metrics",
    }
    return {
        f"{method.upper()} {path}": operation
        for path, methods in paths.items()
        for method, operation in methods.items()
        if path.startswith("/v1/")
    }


def call(server, route, token, values=(), **options):
    """Ids that `values` leaves open are well formed and name nothing."""
    method, template = route.split()
    path = template.format_map(defaultdict(lambda: "0", {"dataset": "absent", **dict(values)}))
    return server.request(method, path, token=token, **options)
