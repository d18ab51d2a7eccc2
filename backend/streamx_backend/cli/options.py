"""Options that subcommands in several modules share."""

from typing import Annotated

from typer import Option

Plugins = Annotated[
    list[str] | None,
    Option("--plugin", metavar="MODULE", help="A module, .py file or directory of them to import. Can be repeated."),
]
