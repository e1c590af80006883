"""The paper's seven programs, end to end through the SDK, beside the peers in the same run.

    python -m benchmarks.peers [--peers spu smartnoise heu] [--rows N ...]

The first run installs each peer in an environment of its own, from benchmarks/peers/requirements.
"""

import argparse
import os
from pathlib import Path
from unittest import mock

import numpy as np

import crypte
from benchmarks.harness import PROGRAMS, first_time, loaded, repeated, seconds, server_peaks
from benchmarks.link import linked_servers, over_link
from benchmarks.peers.environments import ENVIRONMENTS, SCRIPTS, Peer

REPEATED = ("P3", "P4", "P5")


def ours(rows):
    with crypte.local() as client:
        dataset = loaded(client, "t", rows)
        full = {name: first_time(client, dataset, query) for name, query in PROGRAMS.items()}
        again = {name: repeated(client, dataset, PROGRAMS[name]) for name in REPEATED}
        print(f"Peak memory in MB, {rows:,} rows: {server_peaks()}")
    with mock.patch.dict(os.environ, CRYPTE_ANALYTICS_PRECOMPUTE="false"), crypte.local() as client:
        dataset = loaded(client, "t", rows)
        empty = {name: first_time(client, dataset, query, 2) for name, query in PROGRAMS.items()}
    return full, empty, again


def our_bytes(rows):
    """With empty pools, so that all of a query's traffic counts."""
    with linked_servers(precompute="false") as (client, link):
        dataset = loaded(client, "t", rows)
        return {n: over_link(client, link, dataset, PROGRAMS[n])[1] for n in ("P4", "P5")}


def cheetah(spu, rows, runs):
    """P4 crashes in SPU's 32-bit ring, in which the others are quicker."""
    others = ",".join(name for name in PROGRAMS if name != "P4")
    return {
        measured["query"]: measured
        for field, queries in (("FM32", others), ("FM64", "P4"))
        for measured in spu.measure(rows, "--field", field, "--queries", queries, "--runs", runs)
    }


def encryption(heu):
    [theirs] = heu.measure(200)
    with crypte.local() as client:
        key = (
            client.create_dataset("t", {"columns": {"x": {"boolean": True}}}, budget=1)
            .info()
            .paillier_key
        )
    slots = np.ones((1000, key.slots), np.uint64)
    each = min(seconds(key.encrypt, slots) for _ in range(3))  # the peer's set-up is untimed too
    print(
        f"Paillier encryption: {each:.2f} ms, {1000 * theirs['wall_s'] / each:.2f}x sf-heu's speed"
    )


def chart(path, speedups):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7, 3.2), layout="constrained").subplots()
    for index, (rows, ratios) in enumerate(speedups.items()):
        places = np.arange(len(ratios)) + 0.4 * index - 0.2
        bars = axes.bar(places, list(ratios.values()), 0.38, label=f"{rows:,} rows")
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(PROGRAMS)), list(PROGRAMS))
    axes.set(ylabel="times as fast as SPU CHEETAH", title="First-time queries, no view")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    axes.figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", nargs="*", choices=list(SCRIPTS), default=list(SCRIPTS))
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS, metavar="FOLDER")
    parser.add_argument("--runs", type=int, default=3, help="CHEETAH's best of this many counts")
    parser.add_argument("--rows", type=int, nargs="+", default=[32_561, 10**6])
    parser.add_argument("--chart", type=Path)
    given, speedups = parser.parse_args(), {}
    if min(*given.rows, given.runs) < 1:
        parser.error("--rows and --runs must be at least 1")
    if given.chart and "spu" not in given.peers:
        parser.error("--chart needs the peer spu")
    peers = {name: Peer(name, given.environments).install() for name in given.peers}
    for rows in given.rows:
        full, empty, again = ours(rows)
        spu = cheetah(peers["spu"], rows, given.runs) if "spu" in peers else {}
        speedups[rows] = {name: spu[name]["wall_s"] / full[name] for name in PROGRAMS if spu}
        for name in PROGRAMS:
            line = (
                f"{name}, {rows:,} rows: {full[name]:.3f} s, {empty[name]:.3f} s with empty pools"
            )
            print(
                line
                + (
                    f"; CHEETAH {spu[name]['wall_s']:.3f} s, {speedups[rows][name]:.1f}x"
                    if spu
                    else ""
                )
            )
        for run in peers["smartnoise"].measure(rows) if "smartnoise" in peers else ():
            mine, theirs = again[run["query"]], run["wall_s"]
            print(
                f"{run['query']} again: {mine:.4f} s; smartnoise {theirs:.4f}, {theirs / mine:.1f}x"
            )
        for name, size in our_bytes(rows).items() if spu else ():
            print(f"{name} sends {size / 1e6:.1f} MB, {size / spu[name]['bytes']:.2f} of CHEETAH's")
    if "heu" in peers:
        encryption(peers["heu"])
    if given.chart:
        chart(given.chart, speedups)


if __name__ == "__main__":
    main()
