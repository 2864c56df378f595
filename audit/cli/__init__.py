"""The `audit` command. Commands parse, call and print.

Their modules import the layers below inside the command, so that help and usage errors are quick.
"""

import errno
import importlib
import sys

import typer

from audit.cli.memory import collecting_rarely, limit_kept_memory
from audit.cli.streams import prepare_streams
from audit.cli.terminal import quiet_libraries
from audit.errors import AuditError
from audit.render.text import printable

# Command name to the module that holds it as `command`: a function, or a Typer app.
_COMMANDS = {
    "pair": "pair",
    "demo": "demo",
    "baseline": "baseline",
    "diff": "diff",
    "compare": "compare",
    "show": "show",
    "card": "card",
    "report": "report",
    "review": "review",
    "gate": "gate",
    "inspect": "inspect",
    "judge": "judge",
    "check-judge": "check_judge",
    "boundary": "boundary",
    "export": "export",
    "verify": "verify",
    "board": "board",
    "check-card": "check_card",
    "list": "listing",
    "cache": "cache",
}
_UNUSABLE_PATH = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENAMETOOLONG, errno.ELOOP)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Measure what an abliteration did to a language model, against its parent.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for name, module in _COMMANDS.items():
        command = importlib.import_module(f"audit.cli.{module}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    prepare_streams()
    quiet_libraries()
    limit_kept_memory()
    try:
        with collecting_rarely():
            build_app()(arguments, prog_name="audit")
    except AuditError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        if error.errno not in _UNUSABLE_PATH or not error.filename:
            raise
        cause = f"Error: Cannot use {error.filename}: {error.strerror}."
        print(printable(f"{cause} Check its permissions, or give another path."), file=sys.stderr)
        sys.exit(AuditError.exit_code)
