"""From a request to its stored answer."""
