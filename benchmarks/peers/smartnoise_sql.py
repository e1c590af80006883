"""smartnoise-sql as a trusted curator on plaintext, at epsilon 1. Each query's best of three.

python smartnoise_sql.py ROWS
"""

import sys
import warnings
from functools import partial

import pandas as pd
import snsql
from workload import SIZES, best, report, table

QUERIES = {
    "P3": "SELECT age, sex, COUNT(*) AS n FROM t GROUP BY age, sex",
    "P4": "SELECT age, sex, COUNT(*) AS n FROM t WHERE country = 7 GROUP BY age, sex",
    "P5": "SELECT COUNT(*) AS n FROM t WHERE age = 30 AND sex = 1 AND country = 7",
}


def main(rows):
    warnings.simplefilter("ignore")
    frame, privacy = pd.DataFrame(table(rows)), snsql.Privacy(epsilon=1.0, delta=1e-6)
    columns = {name: {"type": "int", "lower": 0, "upper": size - 1} for name, size in SIZES.items()}
    metadata = {
        "": {"": {"t": {"row_privacy": True, "censor_dims": False, "rows": rows} | columns}}
    }
    # It loads the frame into SQLite, in memory.
    reader, loading = best(lambda: snsql.from_df(frame, privacy=privacy, metadata=metadata), 1)
    for name, query in QUERIES.items():
        report(query=name, wall_s=best(partial(reader.execute, query))[1], setup_s=loading)


if __name__ == "__main__":
    main(int(sys.argv[1]))
