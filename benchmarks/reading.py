"""Time an upload from CSV file to receipt, and a plaintext peer's load of the same rows.

    python benchmarks/reading.py [--peer] [--environments FOLDER] [--rows N]

`--peer` installs smartnoise-sql as `benchmarks.peers` does, and times its load. `--kinds` also
times the reading of other columns and formats.
"""

import argparse
import gzip
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import crypte
from benchmarks.peers.environments import ENVIRONMENTS, Peer

SIZES = {"age": 100, "sex": 2, "country": 42, "race": 5}
SCHEMA = {"columns": {name: {"range": [0, size - 1]} for name, size in SIZES.items()}}
EXACT = 10**7  # an epsilon at which the noise is zero


def write_table(path: Path, rows: int) -> int:
    """Uniform rows. Returns how many have sex = 1."""
    import numpy as np
    import pyarrow
    from pyarrow import csv

    rng = np.random.default_rng(0)
    columns = {name: rng.integers(0, size, rows) for name, size in SIZES.items()}
    csv.write_csv(pyarrow.table(columns), path)
    return int(columns["sex"].sum())


def upload(profile: crypte.Profile, name: str, path: Path) -> tuple[float, float]:
    """Seconds to the receipt, and the process's peak memory in MB."""
    with crypte.connect(profile) as client:
        start = time.perf_counter()
        client.dataset(name).upload(path)
        seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def in_own_process[Outcome](work: Callable[..., Outcome], *arguments: object) -> Outcome:
    """So that each peak of memory is that of one job."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def time_upload(folder: Path, rows: int) -> float:
    path = folder / "table.csv"
    truth = in_own_process(write_table, path, rows)
    with crypte.local() as client:
        client.create_dataset("t", SCHEMA, budget=EXACT, key_bits=3072)
        seconds, peak = in_own_process(upload, client.profile, "t", path)
        if client.sql("SELECT COUNT(*) FROM t WHERE sex = 1", epsilon=EXACT).value != truth:
            sys.exit("The uploaded rows do not count to the plaintext's number.")
    print(f"Crypte, {rows:,} rows, file to receipt: {seconds:.2f} s, peak memory {peak:.0f} MB")
    return seconds


def time_peer(environments: Path, rows: int) -> float:
    seconds = Peer("smartnoise", environments).install().measure(rows)[0]["setup_s"]
    print(f"smartnoise-sql, {rows:,} rows, plaintext load: {seconds:.2f} s")
    return float(seconds)


def time_kinds(folder: Path, rows: int) -> None:
    """Reading and encoding alone, with no server. Needs the development dependencies."""
    import numpy as np
    import polars

    rng = np.random.default_rng(0)
    frame = polars.DataFrame({name: rng.integers(0, size, rows) for name, size in SIZES.items()})
    staff = polars.DataFrame(
        {
            "id": rng.integers(0, rows // 2, rows),
            "age": frame["age"],
            "pay": rng.integers(0, 50_000_000, rows) / 100,
            "hired": np.datetime64("1960-01-01") + rng.integers(0, 25_000, rows),
        }
    )
    staff.write_csv(staff_csv := folder / "staff.csv")
    frame.write_parquet(folder / "table.parquet")
    frame.write_ndjson(folder / "table.jsonl")
    frame.write_json(folder / "table.json")
    (folder / "table.csv.gz").write_bytes(gzip.compress(frame.write_csv().encode()))
    frame[: rows // 10].to_pandas().to_excel(folder / "table.xlsx", index=False)
    cap = {"columns": {"age": {"range": [0, 99]}}, "person": {"id": "id", "max_rows": 2}}
    kinds: dict[str, tuple[Any, Any]] = {
        "CSV, a wide number": (staff_csv, {"columns": {"pay": {"bounds": [0, 5e5], "step": 0.01}}}),
        "CSV, a date": (staff_csv, {"columns": {"hired": {"bins": ["1960-01-01", "2030-01-01"]}}}),
        "CSV, a cap per person": (staff_csv, cap),
        "Parquet": (folder / "table.parquet", SCHEMA),
        "JSON Lines": (folder / "table.jsonl", SCHEMA),
        "JSON array": (folder / "table.json", SCHEMA),
        "CSV, gzip": (folder / "table.csv.gz", SCHEMA),
        "Excel": (folder / "table.xlsx", SCHEMA),
        "pandas": (frame.to_pandas(), SCHEMA),
        "polars": (frame, SCHEMA),
    }
    for kind, (source, schema) in kinds.items():
        start = time.perf_counter()
        report = crypte.check(source, schema)
        seconds = time.perf_counter() - start
        print(f"{kind}: {seconds:.2f} s for {report.rows:,} rows, {report.bad_count} bad cells")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=10**6, help="then ten times as many")
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS, metavar="FOLDER")
    parser.add_argument("--kinds", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds = time_upload(folder, given.rows)
        if given.peer:
            peer = time_peer(given.environments, given.rows)
            print(f"Crypte takes {seconds / peer:.2f} times as long as the peer")
        tenfold = time_upload(folder, 10 * given.rows)
        print(f"Ten times the rows take {tenfold / seconds:.1f} times as long")
        if given.kinds:
            time_kinds(folder, given.rows)


if __name__ == "__main__":
    main()
