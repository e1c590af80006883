"""Filling a connection's stock, in slices so short that a query never waits long for one."""

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.joint_noise import make_stops
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.shares import random_bits

_OTS, _TRIPLES, _COINS = 2**16, 2**20, 2**13  # about 3 MB a connection
_SLICE = 2**15


def is_stocked(ot: OtExtension) -> bool:
    return not any(_lacks(ot))


async def add_to_stock(ot: OtExtension) -> None:
    stock, (ots, coins, triples) = ot.stock, _lacks(ot)
    if ots:
        choices = random_bits(_SLICE)
        chosen, offered = await ot.make_keys(choices, _SLICE)
        stock.choices.add(choices)
        stock.chosen.add(chosen.ravel())
        stock.offered.add(offered.ravel())
    elif triples:
        stock.triples.add(await Party(ot).make_triples(_SLICE))
    elif coins:
        stock.stops.add((await make_stops(Party(ot), _SLICE // 64)).mine)


def _lacks(ot: OtExtension) -> tuple[bool, bool, bool]:
    stock = ot.stock
    return len(stock.choices) < _OTS, len(stock.stops) < _COINS, 8 * len(stock.triples) < _TRIPLES
