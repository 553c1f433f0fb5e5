"""The `eges` command. Commands import what they need as they run, so that help does not wait for NumPy."""

import click

from eges_c import __version__
from eges_c.cli.demo import demo
from eges_c.cli.exporting import export, report
from eges_c.cli.inspecting import inspect
from eges_c.cli.program import Program
from eges_c.cli.querying import info, recommend, similar
from eges_c.cli.training import evaluate, train, update


@click.group(
    "eges",
    cls=Program,
    commands=[demo, inspect, train, info, similar, recommend, evaluate, export, update, report],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="eges-c %(version)s")
def main() -> None:
    """Learn similar and next items from a click log and a product table.

    \b
    Examples:
      eges demo
      eges train clicks.csv --items products.csv -o shop.eges
      eges similar shop.eges sku-1
      eges export shop.eges -o neighbors.parquet
    """
