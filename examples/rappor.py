"""Find the common home pages of 100,000 browsers with RAPPOR, which needs no trusted party.

    python examples/rappor.py

The browsers and their pages are made up. Each reports on seven days. The mechanism is from
Erlingsson, Pihur and Korolova, CCS 2014.
"""

from collections import Counter

import numpy as np

from crypte.local_dp import Rappor

CLIENTS = 100_000
VALUES_PER_CLIENT = 7
PAGES = [f"site{rank:02}.example" for rank in range(1, 51)]
SHOWN = 20


def made_up_days() -> list[list[str]]:
    """Each page is four fifths as popular as the one before it."""
    popularity = 0.8 ** np.arange(len(PAGES))
    shape = VALUES_PER_CLIENT, CLIENTS
    return np.random.default_rng(1).choice(PAGES, shape, p=popularity / popularity.sum()).tolist()


def main() -> None:
    rappor = Rappor(bits=16, hashes=2, cohorts=64, p=0.5, q=0.75, f=0.5)
    days = made_up_days()

    # On the clients, each of which keeps its own secret.
    secrets = [rappor.new_secret() for _ in range(CLIENTS)]
    reports = np.vstack([rappor.report(secrets, pages) for pages in days])

    # At the collector, which has the reports and a list of candidates.
    decoded = rappor.decode(reports, PAGES)

    truth = Counter(page for pages in days for page in pages)
    print(f"{len(reports):,} reports from {CLIENTS:,} clients.")
    print(f"Epsilon is {rappor.report_epsilon:.2f} for one report,", end=" ")
    print(f"and {rappor.lifetime_epsilon:.2f} for all reports of one page.\n")
    print(f"{'':<16}{'true':>8}{'estimate':>10}{'std. error':>12}")
    for rank, (page, each) in enumerate(decoded.items()):
        if each.found or rank < SHOWN:
            figures = f"{truth[page]:>8}{each.count:>10.0f}{each.standard_error:>12.0f}"
            print(f"{page:<16}{figures}{'  found' if each.found else ''}")
    found = [page for page, each in decoded.items() if each.found]
    share = sum(truth[page] for page in found) / len(reports)
    print(f"\nFound {len(found)} of {len(PAGES)} pages, which make up {share:.0%} of the reports.")


if __name__ == "__main__":
    main()
