"""What the servers do for an order: scan, check, index and answer."""
