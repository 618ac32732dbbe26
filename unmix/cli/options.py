"""Make the main command's options. All but three are derived from the classes that declare the keywords."""

from collections.abc import Mapping
from functools import cache

import click

from unmix.pipeline.options.keyword_table import sections, with_models_in_help
from unmix.utils.parameters import Parameter

PYTHON_ONLY_KEYWORDS = ("band_dim",)
SHORT_FLAGS = {"quiet": ["-q"]}


@cache
def option_groups() -> dict[str, list[click.Option]]:
    """Return every option, under the headings of ``--help-all``. This imports every model."""
    groups = {"Main options": _main_options()}
    for heading, keywords in sections().items():
        groups[heading] = as_options({name: with_models_in_help(name) for name in keywords})
    groups["Execution"].append(
        click.Option(
            ["--progress-lines"],
            is_flag=True,
            help="Print 'progress: Unmixing 40%' in place of a bar, for other programs.",
        )
    )
    return groups


def _main_options() -> list[click.Option]:
    """Return the options for the arguments that `unmix.run` takes by position."""
    endmembers = click.Option(
        ["-e", "--endmembers"],
        metavar="N|auto|FILE|DIR",
        multiple=True,
        help="How many materials to find, a library of their spectra, or their places. Repeat the option to join "
        "libraries. Or give a folder of results or a model.npz, to apply that fitted model as it is. [default: auto]",
    )
    output = click.Option(["-o", "--output"], metavar="DIR", help="The folder for the results. [default: <name>_unmix]")
    return [endmembers, output]


def as_options(parameters: Mapping[str, Parameter]) -> list[click.Option]:
    """Return the options for some keywords. An absent option is None, so that defaults live in the classes alone."""
    options = []
    for name, parameter in parameters.items():
        if name in PYTHON_ONLY_KEYWORDS:
            continue
        if parameter.argument_count == 0:
            options.append(_flag_option(name, parameter))
        else:
            options.append(_option_with_value(name, parameter))
    return options


def _flag_option(name: str, parameter: Parameter) -> click.Option:
    """Return the flag that reverses a keyword's default. For a default of True, that is ``--no-name``."""
    spelling = name
    help_text = _plain_help(parameter)
    if parameter.default is True:
        spelling = f"no_{name}"
        help_text = f"Do not {help_text[0].lower()}{help_text[1:]}"
    declarations = _declarations(name, spelling)
    return click.Option(declarations, is_flag=True, flag_value=not parameter.default, default=None, help=help_text)


def _option_with_value(name: str, parameter: Parameter) -> click.Option:
    """Return the option for a keyword that takes one or more arguments."""
    help_text = _plain_help(parameter)
    if parameter.shown_default:
        help_text += f" [default: {parameter.shown_default}]"
    return click.Option(
        _declarations(name, spelling=name),
        type=parameter.argument_type,
        nargs=parameter.argument_count,
        metavar=parameter.metavar,
        help=help_text,
    )


def _declarations(name: str, spelling: str) -> list[str]:
    """Return click's names for an option: any short flag, the long flag, and the keyword that gets the value."""
    long_flag = "--" + spelling.replace("_", "-")
    return [*SHORT_FLAGS.get(name, ()), long_flag, name]


def _plain_help(parameter: Parameter) -> str:
    """Return a keyword's help without the backticks that mark code in a docstring."""
    return parameter.help.replace("``", "")
