"""`eges demo`: the real commands, on a generated shop."""

import shlex
from contextlib import chdir, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from eges_c.cli.demo_shop import BESTSELLER, COMPANION, NEWCOMER, write_shop
from eges_c.cli.mistakes import MistakeError
from eges_c.cli.options import PATH
from eges_c.cli.output import say
from eges_c.cli.program import Command

STEPS = {
    "Train on a click log and a product table": "train clicks.csv --items products.csv -o shop.eges",
    "What is like this tent?": f"similar shop.eges {BESTSELLER} --topn 5",
    "What follows it and a sleeping bag?": f"recommend shop.eges {BESTSELLER} {COMPANION} --topn 5",
    "Nobody has clicked this one yet, so its attributes stand in": f"similar shop.eges {NEWCOMER} --topn 5",
    "Write every item's neighbours, for serving": "export shop.eges --topn 20 -o neighbors.csv",
}


@click.command(cls=Command)
@click.option("-o", "--output", type=PATH, metavar="FOLDER", help="Keep the files, in a new or empty folder.")
@click.pass_context
def demo(context: click.Context, output: str | None) -> None:
    """Try the commands on a small generated shop.

    \b
    Examples:
      eges demo
      eges demo -o shop
    """
    program = context.find_root()
    assert isinstance(program.command, click.Group)
    kept = None if output is None else _empty_folder(output)
    with nullcontext(kept) if kept else TemporaryDirectory(prefix="eges-demo-") as folder, chdir(folder):
        write_shop(Path())
        say("This shop is generated: its products, brands and shoppers are made up.")
        for purpose, line in STEPS.items():
            click.secho(f"\n# {purpose}\n$ eges {line}", bold=True)
            name, *arguments = shlex.split(line)
            command = program.command.commands[name]
            with command.make_context(name, arguments, program) as step:
                command.invoke(step)
    where = f"The files are in {output}." if kept else "To keep the files, run 'eges demo -o shop'."
    say(f"\n{where} For your own log, see 'eges train --help'.")


def _empty_folder(name: str) -> Path:
    folder = Path(name)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MistakeError(f"{name!r} is already in use: name a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
