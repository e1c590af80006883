"""Each stated limit just under and just over, and the costliest legal request of each kind.

Usage: python -m benchmarks.limits [WORD ...], where words choose the trials whose names hold them.
The word `apart` chooses the limits on uploads, rows and rates.
Linux only. Two real servers run under a cap on memory, and each request under a cap on time.
"""

import json
import os
import resource
import sys
import time
from functools import partial
from itertools import combinations, count, islice
from pathlib import Path

import httpx
from pydantic import TypeAdapter, ValidationError

from benchmarks.processes import Processes
from crypte_common import limits
from crypte_common.wire.datasets import RowCount

CAP_SECONDS, CAP_BYTES = 60, 3 * 2**30
FLAGS = [f"b{i}" for i in range(12)]
COLUMNS = {
    **{name: {"boolean": True} for name in FLAGS},
    **{name: {"range": [1, size]} for name, size in {"x": 4096, "y": 256, "z": 256}.items()},
    **{name: {"range": [1, size]} for name, size in {"s": 16, "u": 32, "one": 1}.items()},
    "text": {"values": [f"{i:040}" for i in range(4096)]},
    "wide": {"bounds": [0, 2**40 - 1]},
    "money": {"bounds": [0, 99_999]},
}
SCHEMA = {"columns": COLUMNS, "views": [FLAGS, ["y", "z"], ["s", "u"], ["y", "s"]]}


class Servers:
    def __init__(self, parts):
        self.parts, self.names = parts, count()
        csp = parts.serve("CSP", "csp")
        self.urls = {"csp": csp, "analytics": parts.serve("AS", "analytics", csp_url=csp)}
        for pid in parts.pids.values():
            resource.prlimit(pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        self.http = parts.enter_context(httpx.Client(trust_env=False, timeout=CAP_SECONDS))
        self.client = parts.connect(self.urls["analytics"], csp)
        dataset = self.client.create_dataset("d", SCHEMA, budget=10**9, delta=1e-6, gaussian=True)
        dataset.upload(dict.fromkeys(COLUMNS, 1) | {"text": "0" * 40})
        self.client.explain(select(), epsilon=1)  # waits for the check of the upload

    def send(self, method, path, side="analytics", **request):
        headers = {
            "Authorization": f"Bearer {self.parts.tokens[side]}",
            "Content-Type": "application/json",
        }
        return self.http.request(method, f"{self.urls[side]}/v1{path}", headers=headers, **request)

    def report(self, name, request):
        """Prints the status, the seconds, and the servers' CPU seconds and peak memory."""
        folders = [Path(f"/proc/{pid}") for pid in self.parts.pids.values()]
        for folder in folders:
            (folder / "clear_refs").write_text("5")  # resets the peak
        cpu, start = sum(map(cpu_seconds, folders)), time.perf_counter()
        try:
            reply = request(self)
        except httpx.TimeoutException:
            sys.exit(f"{name}: no reply in {CAP_SECONDS} s.")
        seconds, cpu = time.perf_counter() - start, sum(map(cpu_seconds, folders)) - cpu
        why = reply.json()["detail"][:70] if reply.is_error else ""
        print(
            f"{name:58} {reply.status_code} {seconds:6.2f} s {cpu:6.2f} CPU s "
            f"{max(map(peak_megabytes, folders)):5} MB  {why}",
            flush=True,
        )
        return reply.status_code


def cpu_seconds(folder):
    user, system = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(folder):
    return int((folder / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 // 10**6


def explain(*tables, **options):
    """Each table is SQL or a plan."""
    return lambda servers: servers.send("POST", "/explain", json=body_of(tables, options))


def ask(name, *tables, **options):
    body = body_of(tables, options | {"id": name})
    return lambda servers: servers.send("POST", "/queries", json=body)


def fetch(path):
    return lambda servers: servers.send("GET", f"/queries/{path}")


def body_of(tables, options):
    forms = [{"sql" if isinstance(table, str) else "plan": table} for table in tables]
    question = (
        forms[0] if len(forms) == 1 else {"tables": dict(zip(names_of(forms), forms, strict=True))}
    )
    return question | ({} if options.keys() & {"error", "rho"} else {"epsilon": 1}) | options


def names_of(items):
    return [f"n{i}" for i in range(len(items))]


def create(columns, **more):
    def request(servers):
        body = {"name": f"d{next(servers.names)}", "budget": 1, "key_bits": 2048}
        schema = {"columns": dict(zip(names_of(columns), columns, strict=True)), **more}
        return servers.send("POST", "/datasets", "csp", json=body | {"schema": schema})

    return request


def ranges(*sizes):
    return [{"range": [1, size]} for size in sizes]


def padded(method, path, body, size):
    return lambda servers: servers.send(method, path, content=json.dumps(body).ljust(size))


def listed(template, number, between=", ", first=1):
    return between.join(template.format(i=i) for i in range(first, first + number))


def select(outputs="COUNT(*)", by=(), where=None, rest=""):
    grouped = f" GROUP BY {', '.join(by)}" * bool(by)
    return f"SELECT {outputs} FROM d{f' WHERE {where}' * bool(where)}{grouped} {rest}"


def plan(**fields):
    return {"dataset": "d", "outputs": [{"name": "n", "term": {"kind": "count"}}], **fields}


def best_of(number):
    tests = [{"op": "=", "column": "x", "value": i + 1} for i in range(number)]
    pick = {"kind": "best_counts", "candidates": dict(zip(names_of(tests), tests, strict=True))}
    return plan(pick=pick, outputs=[{"name": "n", "term": {"kind": "winner"}}])


def negated(depth):
    test = {"op": "=", "column": "x", "value": 1}
    for _ in range(depth - 1):
        test = {"op": "not", "term": test}
    return plan(where=test)


def unequal(number, column="x"):
    return listed(f"{column} <> {{i}}", number, " AND ")


def in_parts(total, most):
    return [min(most, total - start) for start in range(0, total, most)]


def scattered(number, first=0):
    """Odd 40-bit numbers with few digits in common."""
    return [(i * 0x9E3779B97F4A7C15 >> 7) % 2**40 | 1 for i in range(first + 1, first + number + 1)]


def gates(number):
    """Each comparison takes 39 gates, less those that it shares, and one more to join it."""
    return select(where=" OR ".join(f"wide >= {value}" for value in scattered(number)))


def labelled(length):
    return select(f"CASE WHEN one = 1 THEN '{'a' * length}' END, COUNT(*)", ["1", "y", "z"])


def decrypting(number):
    """One ciphertext for each of 256 groups of each measure."""
    return select(listed("COUNT(*) FILTER (z = {i})", number), ["y"])


def sum_at(epsilon):
    return explain(select("SUM(wide)"), epsilon=epsilon)


# For each limit: its value, and the request that has that much of it.
LIMITS = {
    "columns": (limits.COLUMNS, lambda n: create(ranges(*[2] * n))),
    "values of a column": (limits.VALUES_PER_COLUMN, lambda n: create(ranges(n))),
    "bits of a row": (limits.PLANES, lambda n: create(ranges(*in_parts(n, 4096)))),
    "counts in the totals": (
        limits.TOTALS_SLOTS,
        lambda n: create(ranges(360, 360, n - 360 * 362), views=[["n0", "n1"]]),
    ),
    "steps to a bound": (limits.STEPS - 1, lambda n: create([{"bounds": [0, n]}])),
    "decimal places": (9, lambda n: create([{"bounds": [0, 1], "step": f"1e-{n}"}])),
    "rows of a person": (
        limits.ROWS_PER_PERSON,
        lambda n: create(ranges(2), person={"id": "id", "max_rows": n}),
    ),
    "characters of SQL": (limits.SQL_LENGTH, lambda n: explain(select().ljust(n))),
    "nesting": (limits.NESTING, lambda n: explain(negated(n))),
    "comparisons": (limits.CONDITIONS, lambda n: explain(select(where=unequal(n)))),
    "comparisons of a request": (
        limits.SET_CONDITIONS,
        lambda n: explain(*(select(where=unequal(part)) for part in in_parts(n, 1024))),
    ),
    "constants": (
        limits.CONSTANTS,
        lambda n: explain(
            *(
                select(
                    where=" OR ".join(f"x IN ({listed('{i}', k)})" for k in in_parts(part, 4096))
                )
                for part in in_parts(n, 8192)
            )
        ),
    ),
    "outputs": (limits.COLUMNS, lambda n: explain(select(listed("COUNT(*)", n), where="b0"))),
    "terms": (
        limits.TERMS,
        lambda n: explain(
            select(
                ", ".join("ABS(" * (k - 1) + "COUNT(*)" + ")" * (k - 1) for k in in_parts(n, 8)),
                where="b0",
            )
        ),
    ),
    "groupings": (limits.GROUPINGS, lambda n: explain(select(by=[*FLAGS, "one"][:n]))),
    "IN on a wide number": (16, lambda n: explain(select(where=f"wide IN ({listed('{i}', n)})"))),
    "candidates": (limits.CANDIDATES, lambda n: explain(best_of(n))),
    "tables": (limits.TABLES, lambda n: explain(*[select(where="b0")] * n)),
    "measures": (
        limits.MEASURES,
        lambda n: explain(
            *(select(listed("COUNT(*) FILTER (x = {i})", k)) for k in in_parts(n, 128))
        ),
    ),
    "cells": (
        limits.CELLS,
        lambda n: explain(select(by=["y", "z"]), *[select(where="b0")] * (n - 65_536)),
    ),
    "values of an answer": (
        limits.ANSWER_VALUES // 65_536,
        lambda n: explain(select(listed("COUNT(*)", n), ["y", "z"])),
    ),
    "values of an output, with an error": (
        limits.SEARCHED_VALUES // 65_536,
        lambda n: explain(
            select("ABS(" * (n - 1) + "COUNT(*)" + ")" * (n - 1), ["y", "z"]), error=50
        ),
    ),
    "text of an answer": (limits.ANSWER_TEXT // 65_536, lambda n: explain(labelled(n))),
    "decryptions, in measures": (limits.DECRYPTIONS // 256, lambda n: explain(decrypting(n))),
    "gates, in comparisons": (114, lambda n: explain(gates(n))),
    "sum plus noise, in 1 / epsilon": (46_603, lambda n: sum_at(1 / n)),
    "bytes of a request": (
        limits.REQUEST_BYTES,
        partial(padded, "POST", "/explain", {"sql": select(), "epsilon": 1}),
    ),
}

ELEVENS = [select(by=by) for by in combinations(FLAGS, 11)]
SIXES = [select(by=by) for by in islice(combinations(FLAGS, 6), 0, None, 29)]
ROLLUPS = [select(rest=f"GROUP BY ROLLUP({', '.join((FLAGS * 2)[i : i + 11])})") for i in range(12)]
FORMULAS = listed("COUNT(*) / (COUNT(*) + {i})", 204)
SLOW_ARITHMETIC = "FLOOR(x" + " / 1.1 * 1.1" * 8 + " / 64)"
WIDEST = select(f"y, z, {listed('COUNT(*) / {i}', 10)}", ["y", "z"])
COSTLIEST = {
    "reconcile: 12 tables of 11 flags, error=50": explain(*ELEVENS, error=50),
    "reconcile: the same, non-negative": explain(*ELEVENS, error=50, nonnegative=True),
    "reconcile: 32 tables of 6 flags, error=50": explain(*SIXES, error=50),
    "reconcile: 12 rollups of 11 flags, error=50": explain(*ROLLUPS, error=50),
    "reconcile: the same, Gaussian": explain(*ROLLUPS, rho=0.5),
    "formulas: 1,020 terms by 512 groups": explain(select(FORMULAS, ["s", "u"])),
    "formulas: the same, error=50": explain(select(FORMULAS, ["s", "u"]), error=50),
    "formulas: 10 by 65,536 groups, error=50": explain(WIDEST, error=50),
    "formulas: 256 deviations by 256 groups, error=1": explain(
        select(listed("STDDEV(s)", 256), ["y"]), error=1
    ),
    "formulas: one of 7 terms by 65,536 groups, error=50": explain(
        select(listed("COUNT(*)", 4, " * "), ["y", "z"]), error=50
    ),
    "formulas: one of 31 terms by 65,536 groups": explain(
        select(listed("COUNT(*)", 16, " * "), ["y", "z"])
    ),
    "formulas: 64 deviations by 4,096 groups, error=1": explain(
        select(listed("STDDEV(s)", 64), ["x"]), error=1
    ),
    "formulas: 32 quantiles of 65,536 cells, error=1": explain(
        select(listed("QUANTILE_CONT(z, 0.{i})", 32), ["y"]), error=1
    ),
    "conditions: 4,096 LIKE on 4,096 values": explain(
        *(select(where=listed("text LIKE '%{i}'", 1023, " OR ", 1 + 1023 * i)) for i in range(4))
    ),
    "conditions: 4,096 on a wide number": explain(
        *(
            select(where=" OR ".join(f"wide = {v}" for v in scattered(1024, 1024 * i)))
            for i in range(4)
        )
    ),
    "conditions: 768 under 256 measures": explain(
        select(
            listed("COUNT(*) FILTER (y <> {i})", 256),
            where=listed("(y = {i} AND s = 1 AND s > 0)", 256, " OR "),
        )
    ),
    "conditions: 4 CASEs of 1,023 branches": explain(
        *(
            select(by=[f"CASE {listed('WHEN money = {i} THEN {i}', 1023, ' ', i)} END"])
            for i in range(4)
        )
    ),
    "SQL: 32 groupings of 4,096 values by arithmetic": explain(
        *[select(by=[SLOW_ARITHMETIC])] * 32
    ),
    "SQL: 15 statements of 64 KB": explain(*[select(by=["s"] * 21_000)] * 15),
    "SQL: 15 statements of 64 KB of constants": explain(
        *[select(where=" OR ".join(["1=1"] * 9000))] * 15
    ),
    "picks: best of 256": explain(best_of(256)),
    "picks: top 65,536 groups": explain(
        select("y, z", ["y", "z"], rest="ORDER BY COUNT(*) DESC LIMIT 65536")
    ),
    "schemas: 256 columns and 32,000 views": create(
        ranges(*[2] * 256), views=list(islice(combinations(names_of(range(256)), 2), 32_000))
    ),
    "answers: 12 non-negative tables of 11 flags": ask(
        "flags", *ELEVENS, nonnegative=True, noise="independent"
    ),
    "answers: their intervals": fetch("flags?confidence=0.95"),
    "answers: 10 formulas by 65,536 groups": ask("widest", WIDEST, noise="independent"),
    "answers: their intervals as JSON": fetch("widest?confidence=0.95"),
    "answers: their intervals as CSV": fetch("widest/csv?confidence=0.95"),
}


def try_rows():
    """Nobody can send 2^40 rows, so the wire's own type is given the number."""
    for rows in (limits.ROWS, limits.ROWS + 1):
        try:
            TypeAdapter(RowCount).validate_python(rows)
            print(f"rows of a dataset: {rows:,} accepted")
        except ValidationError:
            print(f"rows of a dataset: {rows:,} refused")


def try_body_with_ciphertexts(servers):
    """Only the size is tried: a body within it is read, and then refused as no upload."""
    for size in (limits.CIPHERTEXT_REQUEST_BYTES, limits.CIPHERTEXT_REQUEST_BYTES + 1):
        request = padded("PUT", "/datasets/d/uploads/u", {}, size)
        servers.report(f"bytes of a request with ciphertexts: {size:,}", request)


def try_rate():
    """At one request a second, since a client may be too slow to pass the default rate."""
    with Processes() as parts:
        url = parts.serve("CSP", "csp", requests_per_second=1)
        bearer = {"Authorization": f"Bearer {parts.tokens['csp']}"}
        with httpx.Client(headers=bearer, trust_env=False, timeout=CAP_SECONDS) as http:
            burst = range(limits.BURST_SECONDS + 1)
            print("a burst:", *(http.get(f"{url}/v1/datasets").status_code for _ in burst))


def main(words):
    def chosen(trials):
        return {k: v for k, v in trials.items() if not words or any(w in k for w in words)}.items()

    wrong = []
    with Processes() as parts:
        servers = Servers(parts)
        for name, (most, request) in chosen(LIMITS):
            under, over = (servers.report(f"{name}: {n:,}", request(n)) for n in (most, most + 1))
            if under not in (200, 201) or over not in (413, 422):
                wrong.append(name)
        for name, request in chosen(COSTLIEST):
            servers.report(name, request)
        if not words or "apart" in words:
            try_body_with_ciphertexts(servers)
            try_rows()
            try_rate()
    if wrong:
        sys.exit(f"Not as stated: {', '.join(wrong)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
