"""What both commands share: subcommands that load on demand, and mistakes as one message."""

import importlib
import logging
from typing import Any

import click

from flowpath_edge.errors import FlowPathError


class Commands(click.Group):
    """Subcommands by name, each the `command` of a module that is imported only when it runs."""

    def __init__(self, modules: dict[str, str], **settings: Any) -> None:
        super().__init__(context_settings={"help_option_names": ["-h", "--help"]}, **settings)
        self.modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.modules:
            return None
        return importlib.import_module(self.modules[cmd_name]).command

    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(message)s")
        for package in ("flowpath_edge", "flowpath_train"):
            logging.getLogger(package).setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (FlowPathError, OSError) as error:
            raise click.ClickException(str(error)) from error
