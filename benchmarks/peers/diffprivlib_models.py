"""diffprivlib's regressions at epsilon 1, on a table that benchmarks/models.py has saved.

python diffprivlib_models.py linear|logistic FILE.npz RUNS

Its sensitivities are those of replacing a row, as Crypte's are. But its linear fit spends the
intercept's share of epsilon twice, on the terms' means and on the outcome's, so it is also run at
the setting that truly spends 1. It sizes the noise on a square from the lower bound alone, which
can be too little. That is left as it is, and favours it.
"""

import json
import sys

import numpy as np
from diffprivlib.models import LinearRegression, LogisticRegression


def linear(table, is_held, seed):
    rows, low, high = table["rows"], table["low"], table["high"]
    bounds = {"bounds_X": (low[:-1], high[:-1]), "bounds_y": (low[-1], high[-1])}
    epsilon = 1 / (1 + 1 / rows.shape[1]) if is_held else 1
    fit = LinearRegression(epsilon=epsilon, random_state=seed, **bounds)
    return fit.fit(rows[:, :-1], rows[:, -1]).coef_


def logistic(table, is_centred, seed):
    """At most one column of each category is 1, which gives the tightest public norm."""
    dummies, outcome = table["rows"][:, :-1], table["rows"][:, -1]
    norm = np.sqrt(dummies.shape[1] if is_centred else table["categories"])
    fit = LogisticRegression(epsilon=1, data_norm=float(norm), max_iter=1000, random_state=seed)
    factor = 2 if is_centred else 1
    return fit.fit(factor * dummies - is_centred, outcome).coef_[0] * factor


WAYS = {
    "linear": (linear, {"spending 1": True, "set to 1": False}),
    "logistic": (logistic, {"0 and 1": False, "-1 and 1": True}),
}


def main(model, file, runs):
    table, (fit, ways) = dict(np.load(file)), WAYS[model]
    for way, option in ways.items():
        slopes = [fit(table, option, seed).tolist() for seed in range(int(runs))]
        print(json.dumps({"way": way, "slopes": slopes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
