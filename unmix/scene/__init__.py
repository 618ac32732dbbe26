"""From data in any form to a scene: its cube, its units, and the bands and pixels that hold data."""
