"""Turn the keywords of a call, or the options of the command, into checked settings."""
