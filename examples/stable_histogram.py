"""Which of 4,000 diagnosis codes are common? A plain histogram shows noise in every empty one."""

import crypte

COMMON = {250: 900, 401: 600, 1629: 300, 3004: 150}
RARE = range(2000, 2040)  # one patient each


def main() -> None:
    codes = [code for code, patients in COMMON.items() for _ in range(patients)] + list(RARE)
    schema = {"columns": {"code": {"range": [0, 3999]}}}
    with crypte.local() as client:
        visits = client.create_dataset("visits", schema, budget=2, delta=1e-9, key_bits=2048)
        visits.upload({"code": code} for code in codes)
        counts = visits.group_by_count("code")
        plain = counts.laplace(1).rows
        print(f"The plain histogram shows patients for {sum(n > 0 for _, n in plain):,} codes.")
        print("The stable histogram shows these alone:")
        print(counts.stable(epsilon=1, delta=1e-12))


if __name__ == "__main__":
    main()
