"""A leaderboard on an encrypted holdout: a classifier gets a score only if it is the new best."""

import random

import crypte
from crypte import col

ROWS = 20_000
COLUMNS = {"age": {"range": [20, 79]}, "smoker": {"boolean": True}, "ill": {"boolean": True}}
CLASSIFIERS = {
    "smokers": col("smoker").is_in([True]),
    "under 30": col("age") < 30,
    "over 60": col("age") >= 60,
    "over 61": col("age") >= 61,
    "smokers over 40, and all over 60": (col("age") >= 60)
    | (col("smoker").is_in([True]) & (col("age") >= 40)),
}


def holdout_rows() -> list[dict[str, object]]:
    made_up, rows = random.Random(2), []
    for _ in range(ROWS):
        age, smoker = made_up.randrange(20, 80), made_up.random() < 0.3
        at_risk = age >= 60 or (smoker and age >= 40)
        rows.append({"age": age, "smoker": smoker, "ill": at_risk != (made_up.random() < 0.05)})
    return rows


def main() -> None:
    with crypte.local() as client:
        holdout = client.create_dataset("holdout", {"columns": COLUMNS}, budget=1)
        holdout.upload(holdout_rows())
        ladder = holdout.ladder(
            col("ill").is_in([True]), epsilon=1, improvements=4, margin=ROWS // 20
        )
        for name, classifier in CLASSIFIERS.items():
            score = ladder.submit(classifier)
            print(f"{name}: {'no better' if score is None else f'{score / ROWS:.0%} right'}")
        print(f"Epsilon spent: {holdout.budget().spent}")


if __name__ == "__main__":
    main()
