"""The command's options. All but three are derived from the classes that define the keywords."""

from collections.abc import Mapping
from functools import cache

import click

from unmix.pipeline.options.keyword_table import sections, with_models_in_help
from unmix.utils.parameters import Parameter

PYTHON_ONLY = ("band_dim",)
SHORT_NAMES = {"quiet": ["-q"]}


def own_options() -> list[click.Option]:
    """The arguments that `unmix.run` takes by position."""
    endmembers = (
        "How many materials to find, a library of their spectra, or their places. Repeat it to join libraries. "
        "It also takes a folder of results or a model.npz, whose fitted model is applied as it is. [default: auto]"
    )
    return [
        click.Option(["-e", "--endmembers"], metavar="N|auto|FILE|DIR", multiple=True, help=endmembers),
        click.Option(["-o", "--output"], metavar="DIR", help="The folder for the results. [default: <name>_unmix]"),
    ]


def shown_default(own: Parameter) -> str:
    if own.default is None or isinstance(own.default, bool):
        return ""
    if isinstance(own.default, tuple):
        return (" " if own.argument_count > 1 else ",").join(f"{value:g}" for value in own.default)
    return str(own.default)


def as_options(parameters: Mapping[str, Parameter]) -> list[click.Option]:
    return [as_option(name, own) for name, own in parameters.items() if name not in PYTHON_ONLY]


def as_option(name: str, own: Parameter) -> click.Option:
    """An option that is None when absent, so that defaults live in the classes alone."""
    flag, text = name.replace("_", "-"), own.help.replace("``", "")
    if own.default is True:
        flag, text = f"no-{flag}", f"Do not {text[0].lower()}{text[1:]}"
    names = [*SHORT_NAMES.get(name, ()), f"--{flag}", name]
    if not own.metavar:
        return click.Option(names, is_flag=True, flag_value=not own.default, default=None, help=text)
    if default := shown_default(own):
        text += f" [default: {default}]"
    return click.Option(names, type=own.argument_type, nargs=own.argument_count, metavar=own.metavar, help=text)


@cache
def option_groups() -> dict[str, list[click.Option]]:
    """Every option, under the headings of ``--help-all``. This imports every model."""
    groups = {"Main options": own_options()}
    for title, keywords in sections().items():
        groups[title] = as_options({name: with_models_in_help(name) for name in keywords})
    progress = "Print 'progress: Unmixing 40%' in place of a bar, for other programs."
    groups["Execution"].append(click.Option(["--progress-lines"], is_flag=True, help=progress))
    return groups
