"""Read places on the ground: masks, picked endmembers and samples with known fractions."""
