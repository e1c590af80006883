"""Budgets, the rules on spending them, and the ledger that records it."""
