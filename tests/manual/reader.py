"""Runs the code blocks of a page, in order and in one folder.

A toml block is saved under the name in its first line, and so is a Python block that starts with one. A text block must
appear in the output of the block before it.
"""

import io
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
import types
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path

import dask
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from seqtask_lab.cli import app
from tests.helpers import ROOT

SLURM = {"sbatch": 'bash -c "$(cat "$1")" >/dev/null 2>&1 &\necho $!', "scancel": 'kill "$1" || true'}


class Reader:
    """Does what a page says."""

    def __init__(self, module, cleanup):
        self.module, self.cleanup, self.output = module, cleanup, ""
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def python(self, code):
        if re.match(r"# \w+\.py\n", code):
            return self.toml(code)
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, "<page>", "exec"), vars(self.module))
        self.output = printed.getvalue()

    def math(self, formula):
        """Building the site checks it."""

    def toml(self, text):
        Path(text.split()[1]).write_text(text, "utf-8")

    def text(self, shown):
        assert shown in self.output

    def sh(self, script):
        self.output = ""
        for line in script.replace("\\\n", "").replace("8786", str(self.port)).splitlines():
            program, *words = shlex.split(line, comments=True)
            getattr(self, program)(words)

    def make(self, words):
        subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)

    def seqtask(self, words):
        if words[0] == "reproduce":  # the report has a test of its own, so only the flags are checked
            get_command(app).commands["reproduce"].make_context("reproduce", words[1:])
            return
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        self.output += done.stdout

    def dask(self, words):
        process = subprocess.Popen([sys.executable, "-m", "dask", *words[:-1]], start_new_session=True)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(os.killpg, process.pid, signal.SIGKILL)
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.1)
        pytest.fail(f"dask {words[0]} stopped")


def follow(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name, script in SLURM.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    loopback = {"jobqueue.slurm.scheduler-options": {"host": "127.0.0.1", "dashboard_address": None}}
    with ExitStack() as cleanup, dask.config.set(loopback):
        reader = Reader(module, cleanup)
        for language, block in blocks:
            getattr(reader, language)(block)
