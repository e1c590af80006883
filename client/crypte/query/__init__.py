"""Operators and expressions, which build a plan."""
