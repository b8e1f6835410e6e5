"""An install outside the checkout works. Its dependencies are borrowed from this environment."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.optimised

PACKAGES = ("seqtask_envs", "wrappers", "agents", "seqtask_lab")


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shipped(folder):
    files = (path for package in PACKAGES for path in (folder / package).rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in files if "__pycache__" not in path.parts}


@pytest.mark.parametrize("form", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_an_install_runs_the_central_study_and_a_track(form, tmp_path):
    source, home = tmp_path / "source", tmp_path / "venv"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if form == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", cwd=source)
        (target,) = source.glob("dist/*.whl")
    else:
        for words in ("init", "add .", "-c user.name=test -c user.email= commit --no-gpg-sign -m test"):
            call("git", *words.split(), cwd=source)
        target = f"git+{source.as_uri()}"

    venv.create(home)
    (site,) = home.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = "--no-index --no-deps --no-build-isolation --ignore-installed --no-compile"
    call(home / "bin" / "python", "-m", "pip", "install", *options.split(), target, cwd=tmp_path)

    assert shipped(site) == shipped(ROOT)
    assert "UCB + 10% uniform" in call(home / "bin" / "seqtask", "run", "two-task", cwd=tmp_path)
    assert (tmp_path / "results" / "two-task" / "regret.png").exists()
    table = call(
        home / "bin" / "seqtask", "benchmark", "ucb", "--track=delay", "--replicates=2", cwd=tmp_path
    )
    assert "LagThompson" in table
