"""Reaching the two servers."""
