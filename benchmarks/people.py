"""Time a first join against SPU CHEETAH, later queries on it, and the linking of many people.

python -m benchmarks.people [--people 1000000] [--environments FOLDER]
"""

import argparse
from pathlib import Path

import pyarrow

import crypte
from benchmarks.harness import EXACT, seconds, server_peaks
from benchmarks.link import linked_servers
from benchmarks.peers.environments import ENVIRONMENTS, Peer
from benchmarks.peers.workload import flagged_matches, two_tables

JOINED = 2 * 16_384
SCHEMA = {
    "person": {"id": "id", "max_rows": 1, "register": "benchmark"},
    "columns": {"flag": {"range": [0, 1]}, "age": {"range": [0, 99]}},
}
FIRST = "SELECT COUNT(*) FROM {0} a JOIN {1} b USING (id) WHERE a.flag = 1 AND b.flag = 1"
LATER = "SELECT a.flag, AVG(b.age) FROM {0} a JOIN {1} b USING (id) GROUP BY a.flag"


def uploaded(client, people, run=0):
    """The names of two datasets whose uploads have been checked, and the seconds that took."""
    names, taken = [f"left_{run}", f"right_{run}"], 0
    for name, (ids, flags) in zip(names, two_tables(people), strict=True):
        dataset = client.create_dataset(name, SCHEMA, budget=10**9)
        rows = pyarrow.table({"id": [f"p{x}" for x in ids], "flag": flags, "age": ids % 100})
        taken += seconds(dataset.upload, rows)
        taken += seconds(client.explain, f"SELECT COUNT(*) FROM {name}", epsilon=1)
    return names, taken


def join(client, names, people):
    assert client.sql(FIRST.format(*names), epsilon=EXACT).value == flagged_matches(people)


def against_cheetah(spu, runs=3):
    with crypte.local() as client:
        times = []
        for run in range(runs):
            names, loading = uploaded(client, JOINED, run)
            first = seconds(join, client, names, JOINED)
            times.append((first, loading, seconds(client.sql, LATER.format(*names), epsilon=1)))
    first, loading, later = map(min, zip(*times, strict=True))
    with linked_servers() as (client, link):
        names, _ = uploaded(client, JOINED)
        link.wait_until_quiet()
        before = link.bytes
        join(client, names, JOINED)
        moved = link.bytes - before
    [theirs] = spu.measure(JOINED, "--queries", "join", "--runs", 2)
    print(f"First join: {first:.2f} s, {moved / 1e6:.0f} MB. Uploads and checks: {loading:.2f} s")
    print(f"A later query: {later:.3f} s, {later / first:.3f} of the first")
    for which, taken in (("first", theirs["first_s"]), ("best later", theirs["wall_s"])):
        print(f"CHEETAH's {which} run: {taken:.1f} s, {taken / first:.1f} times as long")
    print(f"It moves {theirs['bytes'] / 1e6:.0f} MB, {theirs['bytes'] / moved:.1f} times as many")


def growth(most):
    times = []
    for people in (most // 10, most):
        with crypte.local() as client:
            times.append(seconds(join, client, uploaded(client, people)[0], people))
            print(f"{people:,} people: {times[-1]:.1f} s; peak MB {server_peaks()}", flush=True)
    print(f"Ten times the people take {times[1] / times[0]:.1f} times as long")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, default=10**6)
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS)
    given = parser.parse_args()
    against_cheetah(Peer("spu", given.environments).install())
    growth(given.people)


if __name__ == "__main__":
    main()
