"""Make the pages of a batch, a series, a composite and a change."""
