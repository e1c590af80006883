"""The paper's programs on SPU's CHEETAH, with two parties as threads on an in-memory link.

    python spu_cheetah.py ROWS [--field FM32] [--queries P1,P2] [--runs N]

Sharing and compilation are not timed, and a first run, which sets up OT and HE, is timed apart. No
noise is added, and each answer is checked against numpy. Bytes are both parties' sends, from SPU's
own profile.
"""

import argparse
import json
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from spu import api, libspu
from spu.utils import frontend
from workload import SIZES, best, flagged_matches, lineitem, q6, report, table, two_tables

AGES, AGE, MALE, COUNTRY = SIZES["age"], 30, 1, 7
SECRET = libspu.Visibility.VIS_SECRET


def expected(rows):
    def ages(kept=slice(None)):
        return np.bincount(rows["age"][kept], minlength=AGES)

    male, here = rows["sex"] == MALE, rows["country"] == COUNTRY
    return {
        "ages": ages(),
        "P1": ages().cumsum(),
        "P2": np.sort(ages())[-5:],
        "P3": [ages(~male), ages(male)],
        "P4": [ages(here & ~male), ages(here & male)],
        "P5": ages(here & male)[AGE],
        "P6": (ages(male) > 0).sum(),
        "P7": (ages() >= 100).sum(),
    }


def programs(rows):
    """Each function with its secret inputs: the one-hot columns that it needs, and no others."""

    def bits(condition):
        return condition.astype(np.int32)

    def totals(matrix):
        return jnp.ones(len(matrix), jnp.int32) @ matrix  # local, and quicker than .sum(0)

    def p3(male, age):
        males = male @ age
        return jnp.stack([totals(age) - males, males])

    def p4(male, here, age):
        both = here * male
        return jnp.stack([here - both, both]) @ age

    age, of_age = bits(rows["age"][:, None] == np.arange(AGES)), bits(rows["age"] == AGE)
    male, here = bits(rows["sex"] == MALE), bits(rows["country"] == COUNTRY)
    return {
        "P1": (lambda age: jnp.tril(jnp.ones((AGES, AGES), jnp.int32)) @ totals(age), [age]),
        "P2": (lambda age: jax.lax.top_k(totals(age), 5)[1], [age]),
        "P3": (p3, [male, age]),
        "P4": (p4, [male, here, age]),
        "P5": (lambda male, here, of_age: (here * male) @ of_age, [male, here, of_age]),
        "P6": (lambda male, age: bits(male @ age > 0).sum(), [male, age]),
        "P7": (lambda age: bits(totals(age) >= 100).sum(), [age]),
    }


def joined(ids, flags):
    """Sort by id, compare neighbours, and count the matches with both flags set."""
    ids, flags = jax.lax.sort((ids, flags), num_keys=1, is_stable=False)
    return ((ids[1:] == ids[:-1]) * flags[1:] * flags[:-1]).sum()


class Parties:
    def __init__(self, field, log):
        options = libspu.logging.LogOptions()
        options.enable_console_logger, options.system_log_path = False, str(log)
        libspu.logging.setup_logging(options)
        settings = {
            "protocol": "CHEETAH",
            "field": field,
            "enable_pphlo_profile": True,
            "cheetah_2pc_config": {"ot_kind": "YACL_Ferret"},
        }
        config, link = libspu.RuntimeConfig(), libspu.link.Desc()
        if not config.ParseFromJsonString(json.dumps(settings)):
            sys.exit("SPU refused its settings.")
        link.recv_timeout_ms = 300_000
        for rank in (0, 1):
            link.add_party(f"id_{rank}", f"thread_{rank}")
        self._log, self._pool, self._io = log, ThreadPoolExecutor(2), api.Io(2, config)
        self._runtimes = list(
            self._pool.map(
                lambda rank: api.Runtime(libspu.link.create_mem(link, rank), config), (0, 1)
            )
        )

    def prepare(self, function, inputs):
        """Compile the function, and share its inputs."""
        names, secrets = [f"in{index}" for index in range(len(inputs))], [SECRET] * len(inputs)
        program, _ = frontend.compile(
            frontend.Kind.JAX, function, inputs, {}, names, secrets, lambda _: ["out"]
        )
        for name, values in zip(names, inputs, strict=True):
            shares = self._io.make_shares(values, SECRET)
            for runtime, share in zip(self._runtimes, shares, strict=True):
                runtime.set_var(name, share)
        return program

    def run(self, program):
        list(self._pool.map(lambda runtime: runtime.run(program), self._runtimes))
        return self._io.reconstruct([runtime.get_var("out") for runtime in self._runtimes])

    def least_bytes(self, runs):
        """Among the latest runs. Each party logs its count after each."""
        counts = re.findall(r"total send bytes (\d+)", self._log.read_text())[-2 * runs :]
        return int(np.array(counts, np.int64).reshape(runs, 2).sum(1).min())


def main(log):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int)
    parser.add_argument("--field", choices=["FM32", "FM64"], default="FM64")
    parser.add_argument("--queries", default="P1,P2,P3,P4,P5,P6,P7")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    parties, rows = Parties(given.field, log), table(given.rows)
    truth, functions = expected(rows), programs(rows)
    if "Q6" in given.queries:
        jax.config.update("jax_enable_x64", True)
        columns = list(lineitem(given.rows).values())
        truth["Q6"], functions["Q6"] = q6(*columns), (q6, columns)
    if "join" in given.queries:
        jax.config.update("jax_enable_x64", True)
        columns = list(map(np.concatenate, zip(*two_tables(given.rows), strict=True)))
        truth["join"], functions["join"] = flagged_matches(given.rows), (joined, columns)
    for name in given.queries.split(","):
        run = partial(parties.run, parties.prepare(*functions[name]))
        _, first = best(run, 1)
        answer, taken = best(run, given.runs)
        if name == "P2":  # by their counts, since ages tie and top_k does not always order them
            answer = np.sort(truth["ages"][answer])
        if not np.array_equal(answer, truth[name]):
            sys.exit(f"CHEETAH's answer to {name} is wrong.")
        report(query=name, wall_s=taken, first_s=first, bytes=parties.least_bytes(given.runs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "spu.log"))
