"""Time queries on a dataset with many periods, against a dataset that has one.

python -m benchmarks.periods [--periods 100] [--rows 10000]
"""

import argparse
import statistics
import time

import crypte
from benchmarks.harness import IDLE_SECONDS, schema_of, seconds, table

QUERIES = {
    "totals": "SELECT age, COUNT(*) FROM {} WHERE {} GROUP BY age",
    "one count": "SELECT COUNT(*) FROM {} WHERE {} AND sex = 1",
    "scan": "SELECT sex, COUNT(*) FROM {} WHERE {} AND country = 7 GROUP BY sex",
    "trend": "SELECT period, COUNT(*) FROM {} WHERE {} AND country = 7 AND sex = 1 GROUP BY period",
}
SCANNED = "scan", "trend"


def filled(client, name, periods, rows):
    dataset = client.create_dataset(
        name, schema_of(), budget=10**6, period=periods[0], key_bits=2048
    )
    for period in periods[1:]:
        dataset.open_period(period)
    for period in periods:
        dataset.upload(rows, period=period, again=True)
    dataset.count().laplace(1)  # waits for the uploads' checks
    return dataset


def timed(client, dataset, name, where):
    if name in SCANNED:
        dataset.clear_cache()
    return seconds(client.sql, QUERIES[name].format(dataset.name, where), epsilon=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--periods", type=int, default=100)
    parser.add_argument("--rows", type=int, default=10_000, help="in each period")
    parser.add_argument("--runs", type=int, default=30)
    arguments = parser.parse_args()
    periods = [f"{2000 + number // 4}-Q{1 + number % 4}" for number in range(arguments.periods)]
    rows, last = table(arguments.rows), f"period = '{periods[-1]}'"
    with crypte.local() as client:
        many, one = filled(client, "many", periods, rows), filled(client, "one", periods[-1:], rows)
        print(f"One period of {len(periods)}, against that period alone (target: at most 1.2)")
        for name in QUERIES:
            pairs = []
            for _ in range(arguments.runs):  # in turn, so that both meet the same load
                time.sleep(IDLE_SECONDS / 4)
                first = timed(client, many, name, last)
                time.sleep(IDLE_SECONDS / 4)
                pairs.append((first, timed(client, one, name, last)))
            among, alone = map(statistics.median, zip(*pairs, strict=True))
            print(f"  {name:10}{among * 1000:8.1f} ms{alone * 1000:8.1f} ms{among / alone:7.2f}")
        counts = [len(periods) // 10, len(periods) // 2, len(periods)]
        print(f"Milliseconds for each period, in a query on {counts} of them")
        for name in QUERIES:
            each = [
                min(timed(client, many, name, f"period >= '{periods[-count]}'") for _ in range(3))
                / count
                for count in counts
            ]
            print(f"  {name:10}" + "".join(f"{1000 * value:8.1f}" for value in each))


if __name__ == "__main__":
    main()
