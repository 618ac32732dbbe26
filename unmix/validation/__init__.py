"""Compare results with known fractions, and choose plots to measure."""
