"""Finding a person's rows in several uploads, and adding planes to them. Nothing is opened."""
