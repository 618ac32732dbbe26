"""Step 3: solve for each pixel's fractions, exactly. Start reading at `least_squares.py`."""
