"""What a cell means under a column of the schema."""
