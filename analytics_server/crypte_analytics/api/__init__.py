"""The AS's HTTP routes."""
