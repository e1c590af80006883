"""Paillier encryption, its proofs, and randomness."""
