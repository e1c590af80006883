"""The numerics of the models that rest on tables of counts: pure functions of noisy cells."""
