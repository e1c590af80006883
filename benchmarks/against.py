"""This checkout beside another installed release, in one run, as ratios of best times.

    python -m benchmarks.against PYTHON [--rows N] [--runs N]

PYTHON is the other release's interpreter. Each release has a client process and two servers of its
own, and the two take turns at every measurement. A ratio above 1 means this checkout is faster.
"""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import crypte
from benchmarks import harness
from benchmarks.harness import IDLE_SECONDS, PROGRAMS, SIZES, schema_of, seconds, table

ROOT = Path(__file__).parents[1]
SOURCES = ("analytics_server", "client", "common", "csp_server")
TABLES = {"four columns": SIZES, "1,000 values": {"code": 1000}}
REPEATED = "P3"


class Steps:
    """They run in each release's interpreter, so they may use only what both SDKs have.

    Each returns its seconds by label.
    """

    def __init__(self, client):
        self._client, self._dataset = client, None

    def upload(self, kind, rows):
        name, sizes = f"t{secrets.token_hex(4)}", TABLES[kind]
        dataset = self._client.create_dataset(name, schema_of(sizes), budget=10**9)
        return {
            f"Upload, {kind}": seconds(dataset.upload, table(rows, sizes)),
            f"Upload check, {kind}": seconds(dataset.count().explain, epsilon=1),
        }

    def load(self, rows):
        self._dataset = harness.loaded(self._client, "t", rows)
        return {}

    def first_time(self, name):
        taken = harness.first_time(self._client, self._dataset, PROGRAMS[name], repeats=1)
        return {f"{name}, first time": taken}

    def repeated(self, name):
        self._client.sql(PROGRAMS[name].format(self._dataset.name), epsilon=1)
        time.sleep(IDLE_SECONDS)
        return {f"{name}, repeated": harness.repeated(self._client, self._dataset, PROGRAMS[name])}


def take_steps():
    """A child's work: a line of JSON in for each step, and one out."""
    with crypte.local() as client:
        steps = Steps(client)
        print(json.dumps(str(Path(crypte.__file__).parent)), flush=True)
        for name, *arguments in map(json.loads, sys.stdin):
            print(json.dumps(getattr(steps, name)(*arguments)), flush=True)


class Release:
    def __init__(self, stack, python, variables):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [python, "-c", "from benchmarks.against import take_steps; take_steps()"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._python, self.best = python, {}
        self._child = subprocess.Popen(command, cwd=ROOT, env=inherited | variables, **pipes)
        stack.enter_context(self._child)
        self.home = self._reply()

    def take(self, *step):
        print(json.dumps(step), file=self._child.stdin, flush=True)
        for label, taken in self._reply().items():
            self.best[label] = min(taken, self.best.get(label, taken))

    def _reply(self):
        if not (line := self._child.stdout.readline()):
            sys.exit(f"The benchmark failed under {self._python}.")
        return json.loads(line)


def compare(python, steps, runs, *, precompute, preparation=()):
    """Each label, with the best seconds of this checkout and of the other release."""
    variables = {"CRYPTE_ANALYTICS_PRECOMPUTE": str(precompute).lower()}
    sources = {"PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in SOURCES)}
    with ExitStack() as stack:
        ours = Release(stack, sys.executable, variables | sources)
        theirs = Release(stack, python, variables)
        if ours.home == theirs.home:
            print(f"{python} runs this checkout too, so the ratios show only noise.")
        for step in preparation:
            ours.take(*step)
            theirs.take(*step)
        for run in range(runs):
            for step in steps:
                for release in (theirs, ours) if run % 2 else (ours, theirs):
                    release.take(*step)
    return [(label, taken, theirs.best[label]) for label, taken in ours.best.items()]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("python", metavar="PYTHON")
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--runs", type=int, default=3, help="each time is the best of this many")
    given = parser.parse_args()
    if min(given.rows, given.runs) < 1:
        parser.error("--rows and --runs must be at least 1")
    if not (found := shutil.which(given.python)):
        parser.error(f"{given.python} is not a program")
    python = str(Path(found).absolute())  # resolving its link would leave its environment
    uploads = [("upload", kind, given.rows) for kind in TABLES]
    queries = [*(("first_time", name) for name in PROGRAMS), ("repeated", REPEATED)]
    # With precomputation off, an upload's check waits for the first `explain`.
    lines = compare(python, uploads, given.runs, precompute=False)
    load = [("load", given.rows)]
    lines += compare(python, queries, given.runs, precompute=True, preparation=load)
    print(f"{f'Seconds, {given.rows:,} rows':28}{'this':>9}{'other':>9}  times as fast")
    for label, ours, theirs in lines:
        print(f"{label:28}{ours:9.3f}{theirs:9.3f}{theirs / ours:15.2f}")


if __name__ == "__main__":
    main()
