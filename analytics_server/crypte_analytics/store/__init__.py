"""What the AS keeps in its database."""
