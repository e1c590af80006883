"""What an analyst gets back, and the forms that it can take."""
