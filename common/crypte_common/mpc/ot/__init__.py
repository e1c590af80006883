"""Oblivious transfer, on which all else in the engine rests."""
