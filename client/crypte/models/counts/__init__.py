"""The models that rest on tables of counts, and their numerics."""
