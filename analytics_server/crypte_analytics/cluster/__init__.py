"""Scans as tasks on the AS's own Dask cluster. Only `scans` and `nodes` import Dask."""
