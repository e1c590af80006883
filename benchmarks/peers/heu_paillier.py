"""sf-heu's Paillier encryption at 3072 bits, through its scalar API on one thread.

python heu_paillier.py COUNT
"""

import sys

from heu import phe
from workload import best, report


def main(count):
    kit = phe.setup(phe.SchemaType.ZPaillier, 3072)
    encryptor, values = kit.encryptor(), [index % 2 for index in range(count)]
    ciphertexts, taken = best(lambda: [encryptor.encrypt_raw(value) for value in values])
    assert list(map(kit.decryptor().decrypt_raw, ciphertexts)) == values
    report(wall_s=taken / count)


if __name__ == "__main__":
    main(int(sys.argv[1]))
