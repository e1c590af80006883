"""What an owner agrees to before it uploads."""
