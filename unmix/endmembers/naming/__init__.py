"""Name endmembers, by hints and after a library. Both follow the rule in `rivals.py`."""
