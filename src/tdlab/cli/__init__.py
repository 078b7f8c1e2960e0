"""The command line. Each command is the function `command` of its module, and imports its needs when run."""

import importlib
import logging
import pkgutil
import sys

import typer


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Classical reinforcement learning: exact where a model exists, compiled everywhere.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        if hasattr(module, "command"):
            app.command(found.name)(module.command)
    return app


def main(arguments: list[str] | None = None) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tdlab").setLevel(logging.INFO)
    try:
        build_app()(arguments, prog_name="tdlab")
    except (ValueError, TypeError, OSError) as error:
        if getattr(error, "from_users_code", False):
            raise
        print(f"tdlab: {error}", file=sys.stderr)
        sys.exit(2)
