"""Statistical models. Each is one table set of counts and sums, and post-processing."""
