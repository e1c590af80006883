"""The messages between clients and servers, and the rules for their links."""
