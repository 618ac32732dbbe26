"""Read satellite products that come as a file for each band."""
