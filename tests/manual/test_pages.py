"""The code in the README and the manual runs, and prints what the page shows."""

import re
from pathlib import Path

import pytest

import agents
import wrappers
from agents.catalogue import OFFLINE, ONLINE
from seqtask_envs import delays, theory
from seqtask_lab import studies
from tests.helpers import IDS, ROOT
from tests.manual.reader import follow
from wrappers.catalogue import WRAPPERS

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")))
}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LONG = ("README", "live", "long-runs", "your-data", "trials", "researchers", "mdps")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(name, marks=[pytest.mark.optimised] if Path(name).stem in LONG else [])
        for name, text in PAGES.items()
        if BLOCK.search(text)
    ],
)
def test_a_page_runs(page, tmp_path, monkeypatch):
    follow(BLOCK.findall(PAGES[page]), tmp_path, monkeypatch)


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
            if target.startswith("https://"):
                continue
            path = (ROOT / page).parent / target if target else ROOT / page
            assert path.exists(), f"{page}: {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchors.count(anchor) == 1, f"{page}: {target}#{anchor}"


@pytest.mark.parametrize(
    "names",
    [
        [*IDS, *studies.names()],
        [*agents.__all__, *agents.core.__all__, *ONLINE, *OFFLINE],
        [*wrappers.__all__, *WRAPPERS, *delays.__all__],
        [name for name in theory.__all__ if name.islower()],
    ],
    ids=["envs and studies", "agents", "wrappers and delays", "theory"],
)
def test_the_manual_names_everything(names):
    quoted = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", "\n".join(PAGES.values())))))
    assert set(names) - quoted == set()
