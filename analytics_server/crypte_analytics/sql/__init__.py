"""SQL to a logical plan. What is not understood is refused by name; nothing is ignored."""
