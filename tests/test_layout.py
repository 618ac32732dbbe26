"""The source, the tests and the manual keep the shape that docs/architecture.md describes."""

import ast
import inspect
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import write_reference
from numpydoc.validate import get_doc_object, validate

import unmix

ROOT = Path(__file__).parents[1]
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
ORDER = re.findall(r"^\| `(?!unmix)(\w+)/`", ARCHITECTURE, re.MULTILINE)
# numpydoc's checks of content: parameters that are missing, unknown or unexplained, and results that are not described.
CHECKS = {"GL06", "GL07", "GL08", "SS01", "PR01", "PR02", "PR03", "PR04", "PR07", "RT01", "RT03"}


def folders_in(folder):
    return {path.parent.relative_to(folder).as_posix() for path in folder.glob("*/**/*.py")}


def imports():
    """For each module, those that it imports: anywhere in it, even within a function or only for type checkers."""
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "unmix").rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                whole = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                graph[name] |= {whole if whole in paths else whole.rpartition(".")[0]} & set(paths)
    return graph


def test_a_folder_imports_only_from_those_above_it():
    assert set(ORDER) == {name for name in folders_in(ROOT / "unmix") if "/" not in name}
    assert len(ORDER) <= 12
    rank = {f"unmix.{folder}": position for position, folder in enumerate(ORDER)} | {"unmix": 0}
    for module, used in imports().items():
        own, *others = (rank.get(".".join(name.split(".")[:2]), len(rank)) for name in (module, *used))
        assert max(others, default=0) <= own, module


def test_no_imports_form_a_circle():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_the_tests_folders_mirror_the_sources():
    assert folders_in(ROOT / "tests") - {"scripts"} == folders_in(ROOT / "unmix")


def test_no_model_is_named_outside_its_own_file_and_the_table():
    """Advice to the user may name one, as `model='bundles'`."""
    for path in (ROOT / "unmix").rglob("*.py"):
        strings = [node.value for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Constant)]
        assert not {"mesma", "bundles"} & set(filter(lambda value: isinstance(value, str), strings)), path


def test_what_is_generated_is_up_to_date():
    stale = [path.name for path, content in write_reference.generated() if path.read_text(encoding="utf-8") != content]
    assert not stale, "Run scripts/write_reference.py."


def documented_objects():
    for name, value in write_reference.public_objects():
        yield pytest.param(value, id=name)
        for member_name, member in write_reference.public_members(value) if inspect.isclass(value) else ():
            yield pytest.param(member, id=f"{name}.{member_name}")


@pytest.mark.parametrize("value", list(documented_objects()))
def test_every_public_name_has_a_numpydoc_docstring(value):
    if not callable(value):  # a property
        assert value.__doc__
        return
    errors = [error for error in validate(get_doc_object(value))["errors"] if error[0] in CHECKS]
    # A result is not made by users, so its class lists attributes in place of parameters.
    if inspect.isclass(value) and not get_doc_object(value)["Parameters"]:
        errors = [error for error in errors if error[0] != "PR01"]
    assert not errors


def test_the_manual_links_only_to_what_exists():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}, anchor


def test_every_public_name_exists():
    assert all(getattr(unmix, name) for name in unmix.__all__)
