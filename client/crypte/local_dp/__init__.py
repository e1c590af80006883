"""Mechanisms that need neither server: each person adds their own noise, at a cost in accuracy."""

from crypte.local_dp.estimates import Estimate
from crypte.local_dp.randomized_response import RandomizedResponse
from crypte.local_dp.rappor import Decoded, Rappor
from crypte.local_dp.shuffling import Shuffler, central_epsilon

__all__ = ["Decoded", "Estimate", "RandomizedResponse", "Rappor", "Shuffler", "central_epsilon"]
