"""Writes the manual's tables of results and its figures from a run: `make results`.

In a page, a block runs from a comment that names its source to `<!-- end -->`:

    <!-- table STUDY METRIC... -->    the study's last checkpoint, with a column for each setting
    <!-- rows STUDY METRIC... -->     the same, with a row for each
    <!-- coverage NAME -->            a table of tests/lab/coverage_tables.py
    <!-- env ID -->                   the env's entry in the gallery
    <!-- benchmark NAME -->           a table of tests/manual/benchmark_tables.py

With arguments, only the blocks whose comments have one of those words are written. The word `figures` draws the
figures, and `pictures` the gallery's.
"""

import functools
import re
import sys

import seqtask_lab
from seqtask_lab import studies
from seqtask_lab.support.plotting import save_figure
from tests.helpers import ROOT
from tests.lab import coverage_tables
from tests.manual import benchmark_tables, gallery, gallery_pictures

PAGE = ROOT / "docs" / "background" / "results.md"
GALLERY = ROOT / "docs" / "gallery.md"
WITH_SCORES = (ROOT / "README.md", ROOT / "docs" / "index.md", ROOT / "docs" / "reference" / "benchmark.md")
IMAGES = ROOT / "docs" / "images"
BLOCK = re.compile(r"^<!-- (.+) -->\n((?:.*\n)*?)<!-- end -->$", re.MULTILINE)

result_of = functools.cache(seqtask_lab.run)


def block(source):
    kind, name, *rest = source.split()
    if kind == "coverage":
        text = coverage_tables.TABLES[name]()
    elif kind == "benchmark":
        text = benchmark_tables.TABLES[name]()
    elif kind == "env":
        text = gallery.entry(name)
    else:
        text = result_of(name).table(rest, format="markdown", transpose=kind == "rows")
    return f"\n{text}\n"


def draw():
    delays = result_of("misspecified").figures("regret", figsize=(8, 3.8))
    save_figure(delays["regret"], IMAGES / "misspecified.png")
    columns = {
        "action": "reminder",
        "reward": "attended",
        "next_reward": "satisfied",
        "next_context": "age_group",
    }
    plan = seqtask_lab.plan(seqtask_lab.simulated_trial(), horizon=500, deploy_horizon=100_000, **columns)
    save_figure(plan.figure(), IMAGES / "plan.png")


def draw_the_mdp_tutorial():
    """Runs the page's own code as far as its figure."""
    page = (ROOT / "docs" / "tutorials" / "mdps.md").read_text("utf-8").partition("![")[0]
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(code.replace('"trade-off.png"', repr(str(IMAGES / "mdp-tutorial.png"))), {"__name__": "page"})


def draw_the_grid():
    figures = studies.analysis("mdp-trade-off").figures(result_of("mdp-trade-off"))
    save_figure(figures["grid"], IMAGES / "mdp-grid.png")


def main(words):
    def rewritten(match):
        if words and not words & set(match[1].split()):
            return match[0]
        return f"<!-- {match[1]} -->\n{block(match[1])}<!-- end -->"

    for page in (PAGE, GALLERY, *WITH_SCORES):
        page.write_text(BLOCK.sub(rewritten, page.read_text("utf-8")), "utf-8")
    if not words or "benchmark" in words:
        benchmark_tables.draw(IMAGES / "baselines.png")
    if not words or "pictures" in words:
        gallery_pictures.draw(IMAGES / "gallery")
    if not words or "figures" in words:
        draw()
        draw_the_mdp_tutorial()
        draw_the_grid()


if __name__ == "__main__":
    main(set(sys.argv[1:]))
