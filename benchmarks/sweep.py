"""Every kind of query, through the SDK, HTTP and the CLI, on narrow and wide tables.

python -m benchmarks.sweep [ROWS ...]
"""

import os
import subprocess
import sys

import httpx

import crypte
from benchmarks.harness import PROGRAMS, SIZES, forget_cells, seconds, table

MORE = {"work": 9, "degree": 16, "years": 16, "marital": 7, "job": 15, "kin": 6, "hours": 99}
WIDE = {"gain": 100_000, "loss": 5000, "pay": 500_000}
QUERIES = PROGRAMS | {
    "mean": "SELECT sex, race, AVG(age), STDDEV(age) FROM {} GROUP BY sex, race",
    "rollup": "SELECT race, country, COUNT(*) FROM {} GROUP BY ROLLUP(race, country)",
}
WIDE_QUERIES = {
    "wide mean": "SELECT sex, job, AVG(pay) FROM {} GROUP BY sex, job",
    "wide median": "SELECT sex, MEDIAN(pay) FROM {} GROUP BY sex",
    "wide filter": "SELECT job, COUNT(*) FROM {} WHERE pay > 123456 AND gain < 999 GROUP BY job",
}
ONE_ROW_UPLOADS = 2000


def create(client, name, sizes):
    columns = {n: {"bounds" if n in WIDE else "range": [0, size - 1]} for n, size in sizes.items()}
    return client.create_dataset(name, {"columns": columns}, budget=10**6)


def report(client, dataset, title, uploaded, queries):
    checked = seconds(dataset.count().explain, epsilon=1)
    times = {"upload": uploaded, "check": checked}
    for name, query in queries.items():
        forget_cells(dataset)
        times[name] = seconds(client.sql, query.format(dataset.name), epsilon=1)
    print(
        f"{title}: " + ", ".join(f"{name} {taken:.2f}" for name, taken in times.items()), flush=True
    )


def interfaces(client, dataset):
    query, profile = PROGRAMS["P3"].format(dataset.name), client.profile
    variables = {"CRYPTE_ANALYTICS_URL": profile.analytics_url, "CRYPTE_TOKEN": profile.token}
    command = [sys.executable, "-m", "crypte", "query", query, "-e", "1"]
    with httpx.Client(
        headers={"Authorization": f"Bearer {profile.token}"}, trust_env=False
    ) as http:
        url, body = f"{profile.analytics_url}/v1/queries", {"sql": query, "epsilon": 1}
        ways = {
            "SDK": lambda: client.sql(query, epsilon=1),
            "SDK with intervals": lambda: client.sql(query, epsilon=1).to_dicts(0.95),
            "explain": lambda: client.explain(query, epsilon=1),
            "HTTP": lambda: http.post(url, json=body).raise_for_status(),
            "CLI": lambda: subprocess.run(
                command, env=os.environ | variables, capture_output=True, check=True
            ),
        }
        times = {name: min(seconds(way) for _ in range(4)) for name, way in ways.items()}
    print("P3 repeated: " + ", ".join(f"{name} {taken:.3f}" for name, taken in times.items()))


def main(*counts):
    with crypte.local() as client:
        for rows in counts or (1000, 32_561, 10**6):
            for sizes, queries in ((SIZES, QUERIES), (SIZES | MORE | WIDE, QUERIES | WIDE_QUERIES)):
                dataset = create(client, f"t{rows}_{len(sizes)}", sizes)
                uploaded = seconds(dataset.upload, table(rows, sizes))
                report(client, dataset, f"{rows:,} rows, {len(sizes)} columns", uploaded, queries)
        dataset = create(client, "singles", SIZES)
        uploaded = seconds(lambda: list(map(dataset.upload, table(ONE_ROW_UPLOADS).to_pylist())))
        report(client, dataset, f"{ONE_ROW_UPLOADS:,} one-row uploads", uploaded, QUERIES)
        interfaces(client, dataset)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
