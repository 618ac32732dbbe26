"""Print constraints that hold pip to the oldest release of each dependency that pyproject.toml allows."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["zarr"]]
    print("\n".join(requirement.replace(">=", "==") for requirement in requirements))
