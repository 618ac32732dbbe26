import ast
from dataclasses import fields
from pathlib import Path

import unmix
from unmix.cli import main
from unmix.core.settings import CHOICES, Settings
from unmix.endmembers.extract import EXTRACTORS
from unmix.models import MODELS

ORDER = ["core", "kernels", "formats", "screening", "models", "endmembers", "adaptive", "report", "pipeline", "cli"]
ROOT = Path(__file__).parents[1]


def test_a_folder_imports_only_from_those_above_it():
    for position, folder in enumerate(ORDER):
        for path in (ROOT / "unmix" / folder).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            modules = [node.module.split(".") for node in nodes if isinstance(node, ast.ImportFrom)]
            assert {parts[1] for parts in modules if parts[0] == "unmix" and parts[1:]} <= set(ORDER[: position + 1]), (
                path
            )


def test_settings_options_tables_and_manual_agree():
    assert (set(CHOICES["model"]), set(CHOICES["extractor"])) == (set(MODELS), set(EXTRACTORS))
    assert {field.name for field in fields(Settings)} - {option.name for option in main.params} == {"report"}
    manual = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    assert [option.opts for option in main.params[:-2] if option.opts[-1] not in manual] == []


def test_every_public_name_exists():
    assert all(getattr(unmix, name) for name in unmix.__all__)
