"""Judge a run: estimate its error, grade it, and advise on the next step."""
