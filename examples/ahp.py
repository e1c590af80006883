"""AHP, a histogram in two stages, written with the SDK's public operators alone.

    python examples/ahp.py [--epsilon 0.1]

Noisy counts say which bins are alike. Those bins are then measured together, and share one draw
of noise. The second query depends on the rows only through the first one's answer, so the two
charges add up to the whole cost. It pays where many bins are alike, as in these made-up prices.
The method is from Zhang, Chen, Xu, Meng and Xie, "Towards Accurate Histogram Publication under
Differential Privacy", SDM 2014.
"""

import argparse
import math
from decimal import Decimal

import numpy as np

import crypte
from crypte import col

PRICES = range(1000)
SCHEMA = {"columns": {"price": {"range": [PRICES[0], PRICES[-1]]}}}
SENSITIVITY = 2  # a replaced row leaves one bin and enters another
# The share of epsilon for the first stage, and the threshold's factor: DPComp's defaults.
FIRST_SHARE = Decimal("0.85")
ETA = 0.35


def ahp(sales: crypte.Dataset, epsilon: Decimal) -> tuple[np.ndarray, list[np.ndarray]]:
    """The estimated count of each price, and the clusters of prices."""
    first = epsilon * FIRST_SHARE
    second = epsilon - first

    noisy = histogram(sales, first)
    noisy[noisy <= ETA * math.log(len(PRICES)) * SENSITIVITY / float(first)] = 0
    order = np.argsort(noisy)
    variance = 2 * (SENSITIVITY / float(second)) ** 2
    clusters = np.split(order, cluster_starts(noisy[order], variance))

    members = {label: col("price").is_in(prices) for label, prices in enumerate(clusters)}
    sums = dict(sales.group_by_count(crypte.cases("cluster", members)).laplace(second).rows)
    estimate = np.empty(len(PRICES))
    for label, prices in enumerate(clusters):
        estimate[prices] = sums[label] / len(prices)
    return estimate, clusters


def histogram(sales: crypte.Dataset, epsilon: Decimal) -> np.ndarray:
    counts = dict(sales.group_by_count("price").laplace(epsilon).rows)
    return np.array([counts[price] for price in PRICES], float)


def cluster_starts(rising: np.ndarray, variance: float) -> list[int]:
    """A bin starts a new cluster unless it adds less error to the last than it could have there.

    `variance` is that of the noise on one cluster's sum.
    """

    def error(cluster: np.ndarray) -> float:
        return len(cluster) * cluster.var() + variance / len(cluster)

    starts = [0]
    for place in range(1, len(rising)):
        added = error(rising[starts[-1] : place + 1]) - error(rising[starts[-1] : place])
        sizes = np.arange(1, len(rising) - place + 1)
        means = np.cumsum(rising[place:]) / sizes
        if added >= np.min((rising[place] - means) ** 2 + variance / sizes**2):
            starts.append(place)
    return starts[1:]


def made_up_counts() -> np.ndarray:
    """Most prices never occur. Those that end in 9 are common, and in 99 more so."""
    prices = np.array(PRICES)
    typical = np.select([prices % 100 == 99, prices % 10 == 9], [1000, 300], 0.5)
    return np.random.default_rng(1).poisson(typical)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epsilon", type=float, default=0.1, help="for each histogram")
    epsilon = Decimal(str(parser.parse_args().epsilon))
    truth = made_up_counts()

    with crypte.local() as client:
        sales = client.create_dataset("sales", SCHEMA, budget=2 * epsilon)
        receipt = sales.upload({"price": price} for price in np.repeat(PRICES, truth).tolist())
        print(f"Uploaded {receipt.rows:,} sales at {len(PRICES):,} possible prices.")
        clustered, clusters = ahp(sales, epsilon)
        print(f"AHP made {len(clusters)} clusters, and spent epsilon {sales.budget().spent}.")
        plain = histogram(sales, epsilon)

    print(f"\n{'Error of a bin':<16}{'mean absolute':>15}{'root mean square':>18}")
    for label, errors in (("plain histogram", plain - truth), ("AHP", clustered - truth)):
        print(f"{label:<16}{np.abs(errors).mean():>15.1f}{np.sqrt(np.mean(errors**2)):>18.1f}")


if __name__ == "__main__":
    main()
