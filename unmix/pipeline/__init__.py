"""From cubes to results: blocks and threads, one run, many scenes."""
