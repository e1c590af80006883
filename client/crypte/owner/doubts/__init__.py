"""Rows that may be no records: totals, notes, further headers and hidden rows."""
