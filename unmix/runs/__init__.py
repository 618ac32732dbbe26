"""From files to a folder of results, for one cube or for a batch."""
