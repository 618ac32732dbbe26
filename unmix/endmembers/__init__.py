"""Finding, counting and naming the materials in a scene."""
