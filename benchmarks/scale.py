"""Ten times the rows, the DP index, and start-up.

python -m benchmarks.scale [ROWS]
"""

import subprocess
import sys
import time
from pathlib import Path

import crypte
from benchmarks.harness import IDLE_SECONDS, PROGRAMS, first_time, loaded, seconds, server_peaks


def growth(rows):
    times = []
    for count in (rows, 10 * rows):
        with crypte.local() as client:
            times.append(first_time(client, loaded(client, "t", count), PROGRAMS["P4"], 2))
            print(f"P4, {count:,} rows: {times[-1]:.2f} s; peak memory in MB {server_peaks()}")
    print(f"Ten times the rows take {times[1] / times[0]:.1f} times as long")


def index(rows):
    with crypte.local() as client:
        dataset = loaded(client, "t", rows)

        def best(countries):
            """A new country each time, so that no cached cells help."""
            times = []
            for country in countries:
                time.sleep(IDLE_SECONDS)
                query = PROGRAMS["P4"].format("t").replace("= 7", f"= {country}")
                times.append(seconds(client.sql, query, epsilon=1))
            return min(times)

        without = best([1, 2, 3])
        built = seconds(dataset.create_index, "country", epsilon=1, delta=1e-9)
        indexed = best([4, 5, 6])
    print(f"Index at epsilon 1, delta 1e-9: built in {built:.1f} s")
    print(f"P4 with it: {indexed:.3f} s, {without / indexed:.1f}x as fast")


def start_up():
    def best(*command):
        return min(
            seconds(subprocess.run, command, capture_output=True, check=True) for _ in range(7)
        )

    bare = best(sys.executable, "-c", "import pydantic")
    shown = best(Path(sys.executable).with_name("crypte"), "--help")
    print(f"crypte --help: {shown:.3f} s, {shown / bare:.1f}x a Python start with pydantic")
    local = min(seconds(lambda: crypte.local().close()) for _ in range(2))
    print(f"crypte.local(), start and stop: {local:.2f} s")


def main(rows=10**6):
    start_up()
    index(rows)
    growth(rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
