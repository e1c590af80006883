"""Seeded damage to real messages."""

import base64
import json
import os
from random import Random

SEED = int(os.environ.get("CRYPTE_FUZZ_SEED", "0"))
EFFORT = int(os.environ.get("CRYPTE_FUZZ_EFFORT", "1"))  # multiplies the number of cases

_ODD_VALUES = [
    None, True, 0, 1, -1, 7, 2**16, 2**31, 2**40, 2**63, 10**30, 0.5, 1e308, float("nan"),
    "", "0", "x", "\0", "\ud800", "é" * 300, "AAAA", [], [[]], [None], {}, {"kind": "x"},
]  # fmt: skip


def damaged_bytes(data, random: Random):
    place, size = random.randint(0, len(data)), len(data)
    return random.choice(
        [
            data[:place],
            data + random.randbytes(random.randint(1, 40)),
            data[:place] + random.randbytes(1) + data[place + 1 :],
            bytes(size),
            b"\xff" * size,
            random.randbytes(size),
            b"",
        ]
    )


def damaged(message, random: Random):
    """JSON mostly stays well formed, so that the damage gets past the parser."""
    if not message.startswith(b'{"') or random.random() < 0.1:
        return damaged_bytes(message, random)
    document = json.loads(message)
    parent, key = random.choice(list(_places(document)))
    value = parent[key]
    if random.random() < 0.1:
        del parent[key]
    elif random.random() < 0.3:
        parent[key] = random.choice(_ODD_VALUES)
    else:
        parent[key] = _of_the_same_type(value, random)
    return json.dumps(document).encode()


def _of_the_same_type(value, random):
    match value:
        case bool():
            return not value
        case int():
            return random.choice([0, value - 1, value + 1, 8 * value, 2**16 + 1, 2**40])
        case str() if len(value) > 64 or value.endswith("="):
            data = damaged_bytes(base64.urlsafe_b64decode(value), random)
            return base64.urlsafe_b64encode(data).decode()
        case list():
            return random.choice([[], value * 2, value[1:], [*value, "AAAA"]])
    return random.choice(_ODD_VALUES)


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])
