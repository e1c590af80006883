"""What an analyst can ask, before it meets a schema."""
