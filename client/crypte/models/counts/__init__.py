"""The models that rest on one table of counts, and their numerics."""
