"""Find the first age band that is too crowded, for one epsilon however many bands are tried."""

import random

import crypte
from crypte import col

CROWDED = 600


def main() -> None:
    made_up = random.Random(1)
    ages = [made_up.randrange(100) for _ in range(4000)] + [
        made_up.randrange(70, 75) for _ in range(900)
    ]
    with crypte.local() as client:
        patients = client.create_dataset(
            "patients", {"columns": {"age": {"range": [0, 99]}}}, budget=1
        )
        patients.upload({"age": age} for age in ages)
        session = patients.sparse_vector(epsilon=0.5)
        for low in range(0, 100, 5):
            if session.is_above(col("age").between(low, low + 4), CROWDED):
                print(
                    f"Ages {low} to {low + 4} are the first with about {CROWDED} patients or more."
                )
                break
        print(f"{session.asked} questions cost epsilon {patients.budget().spent} in all.")


if __name__ == "__main__":
    main()
