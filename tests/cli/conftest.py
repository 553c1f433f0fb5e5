import json
import shlex
import shutil
from contextlib import chdir

import pytest
from click.testing import CliRunner

from eges_c.cli import main


class Eges:
    """Runs a command line in this process."""

    def __call__(self, line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, line, status=0):
        return json.loads(self(f"{line} --json", status).stdout, parse_constant=pytest.fail)

    def error(self, line, status=1):
        """Return the message of a refused command, which has at most two lines and no result."""
        result = self(line, status)
        message = result.stderr[result.stderr.index("Error: ") :]
        assert not result.stdout and len(message.splitlines()) <= 2
        return message


@pytest.fixture(scope="session")
def eges():
    return Eges()


@pytest.fixture(scope="session")
def demo(eges, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with chdir(folder):
        return folder / "shop", eges("demo -o shop")


@pytest.fixture
def shop(demo, tmp_path, monkeypatch):
    """Work in a copy of the demo's folder, which has the trained shop.eges."""
    monkeypatch.chdir(shutil.copytree(demo[0], tmp_path / "shop"))
    return tmp_path / "shop"
