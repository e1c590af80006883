"""The Crypto Service Provider: it holds the keys and the ledger, and releases every answer."""
