"""From shares of exact cells to shares of something that may be released."""
