"""One server's share of a secret array. It prints nothing and has no truth value."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class _Share[Scalar: np.generic]:
    mine: NDArray[Scalar]
    first: bool  # public constants go into the first server's share

    __array_ufunc__ = None  # numpy must not treat a share as a value

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.mine.shape}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("A share has no truth value: control flow must not depend on a secret.")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("Shares are compared by a protocol, not by ==.")

    def __len__(self) -> int:
        return len(self.mine)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.mine[index], self.first)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mine.shape

    def map(self, linear: Callable[[NDArray[Scalar]], NDArray[Scalar]]) -> Self:
        """Apply a linear function, such as a rearrangement, to the secret."""
        return type(self)(linear(self.mine), self.first)

    def reshape(self, *shape: int) -> Self:
        return type(self)(self.mine.reshape(shape), self.first)

    @classmethod
    def concatenate(cls, shares: Sequence[Self], axis: int = 0) -> Self:
        return cls(np.concatenate([share.mine for share in shares], axis), shares[0].first)

    @classmethod
    def stack(cls, shares: Sequence[Self]) -> Self:
        return cls(np.stack([share.mine for share in shares]), shares[0].first)


class Bits(_Share[np.bool_]):
    """The secret is the XOR of the two shares. Integers lie along axis 0, lowest bit first."""

    @classmethod
    def public(cls, value: ArrayLike, first: bool) -> Self:
        return cls(np.asarray(value, np.bool_) & first, first)

    def __xor__(self, other: Bits) -> Bits:
        return Bits(self.mine ^ other.mine, self.first)

    def __invert__(self) -> Bits:
        return Bits(self.mine ^ self.first, self.first)


class Numbers(_Share[np.uint64]):
    """The secret is the sum of the two shares, modulo 2^64."""

    @classmethod
    def zeros(cls, count: int, first: bool) -> Self:
        return cls(np.zeros(count, np.uint64), first)

    @classmethod
    def from_bytes(cls, data: bytes, first: bool) -> Self:
        return cls(np.frombuffer(data, "<u8"), first)

    def to_bytes(self) -> bytes:
        return self.mine.astype("<u8").tobytes()

    def split(self, sizes: Sequence[int]) -> list[Numbers]:
        return [Numbers(part, self.first) for part in np.split(self.mine, np.cumsum(sizes)[:-1])]

    def __add__(self, other: Numbers) -> Numbers:
        return Numbers(self.mine + other.mine, self.first)

    def __sub__(self, other: Numbers) -> Numbers:
        return Numbers(self.mine - other.mine, self.first)

    def plus(self, public: int) -> Numbers:
        return Numbers(self.mine + np.uint64(public % 2**64 * self.first), self.first)

    def times(self, public: int) -> Numbers:
        return Numbers(self.mine * np.uint64(public), self.first)

    def weighted(self, weights: Sequence[int]) -> Numbers:
        """The sum along axis 0 of each number times its public weight."""
        factors = np.array([weight % 2**64 for weight in weights], np.uint64)
        return Numbers(np.einsum("i,i...->...", factors, self.mine), self.first)

    def sum(self, axis: int) -> Numbers:
        return Numbers(self.mine.sum(axis, np.uint64), self.first)


def random_bits(*shape: int) -> NDArray[np.bool_]:
    count = int(np.prod(shape))
    return unpack(np.frombuffer(secrets.token_bytes(-(-count // 8)), np.uint8), count).reshape(
        shape
    )


def pack(bits: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return np.packbits(bits, axis=-1, bitorder="little")


def unpack(packed: NDArray[np.uint8], count: int) -> NDArray[np.bool_]:
    return np.unpackbits(packed, axis=-1, count=count, bitorder="little").view(np.bool_)


def binary_digits(values: NDArray[Any], width: int) -> NDArray[np.bool_]:
    """The low `width` bits of non-negative integers, along a new axis 0."""
    shifts = np.arange(width, dtype=np.uint64).reshape(-1, *[1] * values.ndim)
    return (values.astype(np.uint64) >> shifts & np.uint64(1)).astype(np.bool_)
