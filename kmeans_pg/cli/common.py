"""What all commands share: the database, --json, and how errors end the program."""

import functools
import io
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from kmeans_pg.errors import KMeansPGError, OptionError
from kmeans_pg.words import printable

if TYPE_CHECKING:
    from kmeans_pg.workflows.database import Database as Database
else:
    Database = Any  # Commands need it only in annotations, and importing it would slow --help.


class Sections(click.Group):
    """The program: lists its commands by subject, shows progress, and words its errors."""

    def __init__(self, *args: Any, sections: dict[str, list[click.Command]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sections = sections
        for commands in sections.values():
            for command in commands:
                self.add_command(command)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Files and pipes get UTF-8, where Windows would use a code page that may lack ² or °."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                encoding = stream.encoding if stream.isatty() else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace")
        return super().main(*args, **kwargs)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:<9}", c.get_short_help_str(66)) for c in commands])

    def invoke(self, ctx: click.Context) -> Any:
        from kmeans_pg.cli.terminal import showing_progress

        try:
            with showing_progress():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly, as `| head` expects.
        except (KMeansPGError, OSError) as error:
            click.echo("\n".join(map(printable, f"Error: {error}".split("\n"))), err=True)
            ctx.exit(2 if isinstance(error, OptionError) else 1)
        except MemoryError:
            has_filter = ctx.invoked_subcommand in ("run", "predict")
            fix = (
                "Take fewer rows with --where."
                if has_filter
                else "Free some memory, and try again."
            )
            raise click.ClickException(f"Out of memory. {fix}") from None


def remember_database(ctx: click.Context, _: click.Parameter, url: str | None) -> None:
    """Let --db stand before or after the command's name."""
    if url is not None and not url.strip():
        raise click.BadParameter("it is empty. Leave it out to use the embedded database.")
    if url:
        ctx.meta["db"] = url


def uses_database(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --db and --json, and the open Database as its first argument."""

    @functools.wraps(command)
    def connected(*args: Any, **kwargs: Any) -> None:
        from kmeans_pg.workflows.database import connect

        with connect(click.get_current_context().meta.get("db")) as db:
            command(db, *args, **kwargs)

    return click.option(
        "--db",
        metavar="URL",
        expose_value=False,
        callback=remember_database,
        help="A libpq URL, conninfo or service=NAME. By default KMEANS_PG_DB, else embedded.",
    )(json_option(connected))


def _remember_json(ctx: click.Context, _: click.Parameter, value: bool) -> None:
    ctx.meta["json"] = value


json_option = click.option(
    "--json", is_flag=True, expose_value=False, callback=_remember_json, help="Print JSON."
)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def emit(value: Any, text: str) -> None:
    """Print a command's result: `value` with --json, else `text`."""
    from kmeans_pg.cli.terminal import clear_progress

    if wants_json():
        import json

        text = json.dumps(value, indent=2, default=_plain, ensure_ascii=False, allow_nan=False)
    clear_progress()
    click.echo(text)


def _plain(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        return vars(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
