"""Computing on shares: gates, comparisons, conversions, group-by and the shuffle."""
