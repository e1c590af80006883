"""The Kaplan-Meier estimate of lifelines, and its 95% interval, at the given times.

python lifelines_survival.py ROWS.npz
"""

import json
import sys

import numpy as np
from lifelines import KaplanMeierFitter


def main(path):
    given = np.load(path)
    fit = KaplanMeierFitter().fit(given["days"], given["left"])
    curve = fit.survival_function_.join(fit.confidence_interval_)
    curve.columns = ["survival", "survival_low", "survival_high"]
    print(json.dumps(curve.reindex(given["times"], method="ffill").fillna(1).to_dict("list")))


if __name__ == "__main__":
    main(sys.argv[1])
