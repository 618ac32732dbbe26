"""What all commands share: exit statuses, and messages and progress on stderr."""

import _thread
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from unmix.utils.errors import UnmixError, UsageError, as_flags


class Command(click.Command):
    """Gives errors their exit statuses. Refuses an option that is given twice, of which click would keep the last."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        usual = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
        self.context_settings = {**usual, **self.context_settings}

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        """On Windows, click would expand a wildcard in any argument, even ``--select veg*``."""
        return super().main(*arguments, windows_expand_args=False, **keywords)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not option.multiple:
                lists = " List its values with commas." if re.search(r",\.\.\.|RANGES", option.metavar or "") else ""
                raise click.UsageError(f"{option.opts[-1]} is given more than once.{lists}", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """The status is 1 for bad input and 2 for bad usage."""
        try:
            with _interrupted_by_signals(), _interrupted_by_file(), _no_interrupt_lost():
                return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(as_flags(str(error)), ctx) from error
        except UnmixError as error:
            raise click.ClickException(as_flags(str(error))) from error


@contextmanager
def _interrupted_by_signals() -> Iterator[None]:
    """Being terminated, or losing the terminal, cleans up as Ctrl-C does."""
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
    # Only the main thread may set handlers, and nohup asks for SIGHUP to stay ignored.
    in_main_thread = threading.current_thread() is threading.main_thread()
    caught = [ending for ending in endings if in_main_thread and signal.getsignal(ending) == signal.SIG_DFL]
    for ending in caught:
        signal.signal(ending, signal.default_int_handler)
    try:
        yield
    finally:
        for ending in caught:
            signal.signal(ending, signal.SIG_DFL)


@contextmanager
def _interrupted_by_file() -> Iterator[None]:
    """Windows has no gentle signal for a program without a console. So a file that appears cancels it."""
    ended = threading.Event()

    def watch(path: Path) -> None:
        while not ended.wait(0.1):
            if path.exists():
                _thread.interrupt_main(signal.SIGTERM)
                return

    if name := os.environ.get("UNMIX_CANCEL_FILE"):
        threading.Thread(target=watch, args=[Path(name)], daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def _no_interrupt_lost() -> Iterator[None]:
    """Python drops an interrupt that arrives in a callback or a finaliser, as while Numba loads a kernel."""

    def raise_again(lost: Any) -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _thread.interrupt_main, [signal.SIGTERM]).start()
        else:
            usual(lost)

    usual, sys.unraisablehook = sys.unraisablehook, raise_again
    try:
        yield
    finally:
        sys.unraisablehook = usual


class _Echo(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        self.printed.add(record.getMessage())
        clear_line = "\r\x1b[K" if sys.stderr.isatty() else ""  # a progress bar may be on it
        click.echo(clear_line + as_flags(record.getMessage()), err=True)


@contextmanager
def messages(quiet: bool) -> Iterator[set[str]]:
    """Print what the package logs, and yield the set of all printed messages."""
    logger, handler = logging.getLogger("unmix"), _Echo(logging.ERROR if quiet else logging.INFO)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield handler.printed
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def progress_display(quiet: bool, as_lines: bool) -> Iterator[Callable[[str, int, int], None] | None]:
    """A bar on a terminal, or lines such as ``progress: Unmixing 40%`` if asked."""
    if as_lines:
        yield _print_line
        return
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    bar: Any = None

    def show(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if done == 0:
            open_bar.close()
            bar = tqdm(desc=stage, total=total, leave=False, bar_format="{l_bar}{bar:40}| {remaining} left")
            open_bar.enter_context(bar)
        bar.update(done - bar.n)
        if done == total:
            open_bar.close()

    with ExitStack() as open_bar:
        yield show


def _print_line(stage: str, done: int, total: int) -> None:
    now, before = (100 * steps // max(total, 1) for steps in (done, done - 1))
    if now != before:
        click.echo(f"progress: {stage} {now}%", err=True)
