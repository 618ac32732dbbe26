"""The command's options. All but three are derived from the classes that define the keywords."""

from functools import cache

import click

from unmix.core.parameters import Described
from unmix.options.table import explanation, sections

PYTHON_ONLY = ("band_dim",)
SHORT_NAMES = {"quiet": "-q"}


def own_options() -> list[click.Option]:
    """The arguments that `unmix.run` takes by position."""
    endmembers = "How many materials to find, a library of their spectra, or their places. [default: auto]"
    return [
        click.Option(["-e", "--endmembers"], metavar="N|auto|FILE", help=endmembers),
        click.Option(["-o", "--output"], metavar="DIR", help="The folder for the results. [default: <name>_unmix]"),
    ]


def flag_name(described: Described) -> str:
    """A flag that is on by default is spelt as what turns it off."""
    return ("--no-" if described.default is True else "--") + described.name.replace("_", "-")


def shown_default(described: Described) -> str:
    default, kind = described.default, described.kind
    if default is None or default == () or isinstance(default, bool):
        return ""
    if isinstance(default, tuple):
        return (" " if kind.words > 1 else ",").join(f"{value:g}" for value in default)
    return str(default)


def meaning(described: Described, text: str) -> str:
    return f"Do not {text[0].lower()}{text[1:]}" if described.default is True else text


def as_option(described: Described, text: str) -> click.Option:
    """An option that is None when absent, so that defaults live in the classes alone."""
    names = [*filter(None, [SHORT_NAMES.get(described.name)]), flag_name(described), described.name]
    text, kind = meaning(described, text).replace("``", ""), described.kind
    if not kind.metavar:
        return click.Option(names, is_flag=True, flag_value=not described.default, default=None, help=text)
    if default := shown_default(described):
        text += f" [default: {default}]"
    return click.Option(names, type=kind.word, nargs=kind.words, metavar=kind.metavar, default=None, help=text)


@cache
def option_groups() -> dict[str, list[click.Option]]:
    """Every option, under the headings of ``--help-all``. This imports every model."""
    groups = {"Main options": own_options()}
    for title, keywords in sections().items():
        groups[title] = [
            as_option(item, explanation(item)) for item in keywords.values() if item.name not in PYTHON_ONLY
        ]
    progress = "Print 'progress: Unmixing 40%' in place of a bar, for other programs."
    groups["Execution"].append(click.Option(["--progress-lines"], is_flag=True, help=progress))
    return groups
