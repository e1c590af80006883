"""What the client and both servers must agree on: schemas, plans, packing and messages."""
