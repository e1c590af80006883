"""Uploads at 3072 bits, against the paper's one ciphertext for each one-hot value.

python -m benchmarks.uploads [ADULT_DATA ADULT_SCHEMA]
"""

import contextlib
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import httpx
from phe import paillier
from pyarrow import csv

import crypte
from benchmarks.harness import PROGRAMS, SIZES, loaded, schema_of, seconds, table

ADULT_COLUMNS = (
    "age workclass fnlwgt education education_num marital occupation relationship race sex "
    "capital_gain capital_loss hours country income"
)
ROW = dict.fromkeys(SIZES, 1)


def per_cell_baseline():
    """Seconds and bytes for one row."""
    key, _ = paillier.generate_paillier_keypair(n_length=3072)
    cells = sum(SIZES.values())
    return seconds(lambda: [key.raw_encrypt(0) for _ in range(cells)]), cells * 768


def cold_upload(profile):
    """In a new process that has its modules loaded, but no connection, key or table of powers."""
    connect, start = crypte.connect, time.perf_counter()
    with connect(profile) as client:
        size = client.dataset("one").upload(ROW).size
    return time.perf_counter() - start, size


def prepared_uploads(dataset, count):
    """Requests that the SDK has made, and that were held back."""
    held, request = [], httpx.Client.request

    def hold(client, method, path, content):
        if method != "PUT":
            return request(client, method, path, content=content)
        held.append((path, content))
        return httpx.Response(400)

    with mock.patch.object(httpx.Client, "request", hold):
        while len(held) < count:
            with contextlib.suppress(crypte.CrypteError):
                dataset.upload(ROW)
    return held


def intake(client, baseline, count=1000):
    dataset = client.create_dataset("many", schema_of(), budget=1)
    held = prepared_uploads(dataset, count)
    headers = {
        "Authorization": f"Bearer {client.profile.token}",
        "Content-Type": "application/json",
    }
    with httpx.Client(base_url=client.analytics_url, headers=headers, trust_env=False) as http:
        start = time.perf_counter()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda each: http.put(each[0], content=each[1]).raise_for_status(), held))
        assert dataset.count().explain(epsilon=1).dataset_rows == count
    each = (time.perf_counter() - start) / count
    print(f"One-row uploads, stored and checked: {each * 1e3:.1f} ms each, {baseline / each:,.0f}x")
    return len(held[0][1])


def cost_of_checking(client, name, schema, path, **options):
    dataset = client.create_dataset(name, schema, budget=1)
    sent = seconds(dataset.upload, path, **options)
    checked = seconds(dataset.count().explain, epsilon=1)
    answered = seconds(client.sql, PROGRAMS["P3"].format(name), epsilon=1)
    ratio = 1 + checked / (sent + answered)
    print(f"{name}: upload {sent:.2f} s, check {checked:.2f} s, P3 {answered:.2f} s; {ratio:.2f}x")
    return sent


def main(adult=None, adult_schema=None):
    baseline, baseline_size = per_cell_baseline()
    print(f"Per-cell baseline, one row: {baseline:.2f} s, {baseline_size:,} bytes")
    with crypte.local() as client, tempfile.TemporaryDirectory() as folder:
        client.create_dataset("one", schema_of(), budget=1)
        cold = []
        for _ in range(5):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                cold.append(pool.submit(cold_upload, client.profile).result())
        taken, size = sorted(cold)[len(cold) // 2]
        print(f"One row, cold: {taken * 1e3:.0f} ms, {baseline / taken:.0f}x; ", end="")
        print(f"{size:,} bytes, {baseline_size / size:.1f}x")
        print(f"Its request, in JSON and base64: {intake(client, baseline):,} bytes")

        csv.write_csv(table(10**6), path := Path(folder, "rows.csv"))
        cost_of_checking(client, "million", schema_of(), path)
        if adult:
            sent = cost_of_checking(
                client, "adult", adult_schema, adult, names=ADULT_COLUMNS.split()
            )
            print(f"All of Adult with its view: {32_561 * baseline / sent:,.0f}x")

        views = [["sex", "country", "age"]]
        small, large = (loaded(client, f"t{n}", n, views=views) for n in (10**4, 10**6))
        queries = [PROGRAMS["P4"].format(dataset.name) for dataset in (small, large)]
        # In turns, and by the median: the least time depends on how full the pools happen to be.
        times = [[seconds(client.sql, query, epsilon=1) for query in queries] for _ in range(60)]
        few, many = map(statistics.median, zip(*times, strict=True))
        print(f"P4 on totals: {few * 1e3:.1f} ms at 10^4 rows, {many / few:.2f}x that at 10^6")


if __name__ == "__main__":
    main(*sys.argv[1:])
