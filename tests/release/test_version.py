"""The version is the same wherever it is stated."""

import re

from typer.testing import CliRunner

import seqtask_lab
from seqtask_lab.cli import app
from tests.helpers import ROOT


def test_the_command_the_citation_and_the_changelog_give_one_version():
    version = seqtask_lab.__version__
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.stdout) == (0, f"seqtask {version}\n")
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert re.findall(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[0] == version
