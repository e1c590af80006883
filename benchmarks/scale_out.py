"""P3 to P6 on a cluster on loopback, against one process of each server. Linux only.

python benchmarks/scale_out.py --rows 10000000

Exits with 1 unless the answers are equal. Two cores cannot show a speed-up, so this compares CPU.
"""

import argparse
import secrets
import sys
import threading
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

import crypte
from benchmarks.harness import EXACT, PROGRAMS, forget_cells, schema_of, seconds, table
from benchmarks.processes import cluster

NAMES = ("P3", "P4", "P5", "P6")
REST_SECONDS = 1  # for the servers' idle work to end


def cpu_seconds(process):
    """With children, living or ended, since PostgreSQL has a process for each connection."""
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


class MemoryWatch:
    """The most resident memory, in MB, that each process was seen to have."""

    def __init__(self, roles):
        self._roles, self._done = roles, threading.Event()
        self.peaks = dict.fromkeys(roles, 0)
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _watch(self):
        while not self._done.wait(0.02):
            for name, process in self._roles.items():
                self.peaks[name] = max(self.peaks[name], process.memory_info().rss / 1e6)


class Run:
    """Each program once, with no cached cells, on an upload that has been checked."""

    def __init__(self, client, rows, roles):
        dataset = client.create_dataset(f"t{secrets.token_hex(4)}", schema_of(), budget=10**9)
        self.uploading = seconds(dataset.upload, table(rows))
        self.checking = seconds(dataset.count().explain, epsilon=1)
        self.answers, self.seconds, self.cpu, self.bytes = {}, {}, {}, {}
        with MemoryWatch(roles) as memory:
            for name in NAMES:
                forget_cells(dataset)
                time.sleep(REST_SECONDS)
                before = {role: cpu_seconds(process) for role, process in roles.items()}
                sent, start = loopback_bytes(), time.perf_counter()
                answer = client.sql(PROGRAMS[name].format(dataset.name), epsilon=EXACT)
                self.seconds[name] = time.perf_counter() - start
                self.bytes[name] = loopback_bytes() - sent
                self.cpu[name] = {r: cpu_seconds(p) - before[r] for r, p in roles.items()}
                self.answers[name] = answer.rows
        self.memory = memory.peaks

    def cpu_of(self, names=NAMES, role=""):
        return sum(s for n in names for r, s in self.cpu[n].items() if r.startswith(role))


def in_single_processes(rows):
    with crypte.local() as client:
        children = psutil.Process().children()
        roles = {"AS" if "crypte_analytics" in p.cmdline() else "CSP": p for p in children}
        return Run(client, rows, roles)


def on_the_cluster(rows):
    """A run on a quarter of the rows, and then one on all."""
    with cluster() as (client, pids):
        roles = {role: psutil.Process(pid) for role, pid in pids.items()}
        return [Run(client, count, roles) for count in (-(-rows // 4), rows)]


def report(rows, single, quarter, spread):
    print(f"{rows:,} rows. Seconds of CPU and on the clock; on the cluster, the cost of a row.")
    print("      single CPU  cluster CPU  ratio  single clock  cluster clock  AS us  CSP us  bytes")
    for name in NAMES:
        one, many, at_csp = (
            single.cpu_of([name]),
            spread.cpu_of([name]),
            spread.cpu_of([name], "CSP"),
        )
        print(
            f"{name:5}{one:11.2f}{many:13.2f}{many / max(one, 0.01):7.2f}"
            f"{single.seconds[name]:14.2f}{spread.seconds[name]:15.2f}"
            f"{1e6 * (many - at_csp) / rows:7.2f}{1e6 * at_csp / rows:8.2f}"
            f"{spread.bytes[name] / rows:7.0f}"
        )
    print("             CPU s  peak MB on a quarter of the rows  peak MB")
    for role, peak in spread.memory.items():
        print(f"{role:11}{spread.cpu_of(role=role):7.2f}{quarter.memory[role]:34.0f}{peak:9.0f}")
    print(f"Upload: {spread.uploading:.1f} s. Its check: {spread.checking:.1f} s")
    for kind in ("worker", "CSP"):
        first, both = spread.cpu_of(role=f"{kind} 1"), max(spread.cpu_of(role=kind), 0.01)
        print(f"Spread over {kind}s: {first / both:.0%} and {1 - first / both:.0%}")
    growth = max(spread.memory[w] / quarter.memory[w] for w in ("worker 1", "worker 2"))
    print(f"A worker's memory at four times the rows: {growth:.2f} times")
    print(f"Total CPU, cluster over single: {spread.cpu_of() / single.cpu_of():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10**7)
    if (rows := parser.parse_args().rows) < 1:
        parser.error("--rows must be at least 1")
    single, (quarter, spread) = in_single_processes(rows), on_the_cluster(rows)
    differing = [name for name in NAMES if single.answers[name] != spread.answers[name]]
    print(f"The answers differ: {', '.join(differing)}" if differing else "The answers are equal.")
    report(rows, single, quarter, spread)
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
