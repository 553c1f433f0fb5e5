"""What all commands share: options that stand for Python arguments, grouped help, and how a run ends."""

import io
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import click

from eges_c.cli.mistakes import explained, respell
from eges_c.cli.output import inert, note

Given = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])
INTERRUPTED = 130  # as shells report Ctrl-C


@dataclass(frozen=True)
class Family:
    """Options for one Python function. A command gets those that were given as one dict, named `key`.

    What was not given is not passed, so the function's own defaults hold.
    """

    key: str
    title: str
    options: dict[str, Given]  # for each argument, what click.Option takes, and the default as `shown`

    def __call__(self, function: Function) -> Function:
        for name, details in reversed(self.options.items()):
            flag, details = _flag(name, details), {k: v for k, v in details.items() if k != "flag"}
            option = click.option(flag, f"{self.key}__{name}", cls=Forwarded, family=self, **details)
            function = option(function)
        return function

    def only(self, *names: str) -> "Family":
        return Family(self.key, self.title, {name: self.options[name] for name in names})

    @property
    def flags(self) -> dict[str, str]:
        """The option for each argument."""
        return {name: _flag(name, details).partition("/")[0] for name, details in self.options.items()}


def _flag(name: str, details: Given) -> str:
    return str(details.get("flag", "--" + name.replace("_", "-")))


class Forwarded(click.Option):
    """An option of a `Family`. Its help shows the default of the Python argument."""

    def __init__(self, *args: Any, family: Family, shown: object = None, **details: Any) -> None:
        super().__init__(*args, **details)
        self.family, self.shown, self.argument = family, shown, str(self.name).partition("__")[2]

    def get_help_extra(self, ctx: click.Context) -> "click.types.OptionHelpExtra":
        if self.shown is True:
            return {"default": self.opts[0].removeprefix("--")}
        return {} if self.shown is None else {"default": str(self.shown)}


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.allow_extra_args = takes_log = any(param.name == "events" for param in self.params)
        extra = super().parse_args(ctx, args)
        if extra and takes_log and not ctx.resilient_parsing:
            ctx.fail(
                f"{extra[0]!r} is one file too many: give several logs as a folder, or a glob in quotes."
            )
        return extra

    def invoke(self, ctx: click.Context) -> Any:
        flags: dict[str, str] = {}
        for option in self.params:
            if isinstance(option, Forwarded):
                given, value = ctx.params.setdefault(option.family.key, {}), ctx.params.pop(str(option.name))
                if ctx.get_parameter_source(str(option.name)) is click.core.ParameterSource.COMMANDLINE:
                    given[option.argument] = value
                flags.setdefault(option.argument, option.opts[0])
        with explained(flags), warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: note(f"Warning: {inert(respell(str(text), flags))}")
            return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections[option.family.title if isinstance(option, Forwarded) else "Options"].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def main(self, *args: Any, **options: Any) -> NoReturn:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(*args, **options))
        except click.Abort:
            sys.exit(INTERRUPTED)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.ClickException as error:
            if error.__cause__ and os.environ.get("EGES_TRACEBACK"):
                raise error.__cause__ from None
            note(f"Error: {inert(error.format_message())}")
            if isinstance(error, click.UsageError) and error.ctx:
                note(f"See '{error.ctx.command_path} --help'.")
            sys.exit(error.exit_code)
