"""The data owner: from a table in the clear to an encrypted upload. No row leaves as it is."""
