import pandas as pd
import pytest

import seqtask_lab
from agents import CountFloor, FixedPolicy, Uniform
from seqtask_lab import studies
from seqtask_lab.experiments import design
from seqtask_lab.experiments.building import Recipe
from seqtask_lab.experiments.job import Job
from seqtask_lab.studies.evidence import Evidence, Verdict

pytestmark = [pytest.mark.optimised, pytest.mark.filterwarnings("ignore")]

MDP_STUDIES = studies.SECTIONS["Episodic MDPs"]
AS_PRINTED = ("Theorem 4.11's constant", "Corollaries 5.3 and 5.7, as printed")


@pytest.mark.parametrize(
    "sections", [2, pytest.param(None, marks=pytest.mark.long)], ids=["the papers", "all"]
)
def test_the_quick_report(tmp_path, monkeypatch, sections):
    monkeypatch.setattr(studies, "SECTIONS", dict(list(studies.SECTIONS.items())[:sections]))
    claims = seqtask_lab.reproduce(tmp_path, quick=True)
    assert (claims["verdict"] == "does not hold").tolist() == claims["claim"].str.startswith(
        AS_PRINTED
    ).tolist()
    # Few replicates leave some undecided, and most of those on MDPs, which have only 24 or 30 in full.
    assert claims.loc[~claims["study"].isin(MDP_STUDIES), "holds"].mean() > 2 / 3
    assert set(claims["study"]) == set(studies.names())
    saved, page = pd.read_csv(tmp_path / "claims.csv"), (tmp_path / "report.html").read_text()
    assert saved.iloc[:, :4].equals(claims[["claim", "expected", "measured", "holds"]])
    assert page.count('<div class="claim') == len(claims)
    assert page.count("Does not hold.") == claims["remark"].astype(bool).sum() == 2
    assert page.count("src=") == page.count('src="data:image/png') >= len(studies.names())


@pytest.mark.long
def test_the_full_report_decides_every_claim_as_the_readme_says(tmp_path):
    claims = seqtask_lab.reproduce(tmp_path)
    expected = ["does not hold" if claim.startswith(AS_PRINTED) else "holds" for claim in claims["claim"]]
    assert claims["verdict"].tolist() == expected
    assert (len(claims), claims["holds"].sum()) == (65, 63)


def opposite(claim):
    return Verdict.HOLDS if claim.startswith(AS_PRINTED) else Verdict.FAILS


def verdicts(name, monkeypatch, broken):
    def job(env, online, *rest):
        return Job(env, broken(env.unwrapped), *rest)

    with monkeypatch.context() as patch:
        patch.setattr(design, "Job", job)
        result = seqtask_lab.run(studies.experiment(name) | {"replicates": 12})
    return {claim.claim: claim.verdict for claim in studies.analysis(name).claims(Evidence(result))}


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in studies.names() if name not in MDP_STUDIES])
def test_every_verdict_can_flip(name, monkeypatch):
    """Agents that are broken: one plays at random, one peeks at the truth, and one soon sticks to action 1.

    The studies of MDPs have such a test in test_mdp_studies.py.
    """
    breakages = [lambda env: Recipe("", Uniform, {})]
    if not name.startswith(("relu", "features")):
        breakages.append(lambda env: Recipe("", FixedPolicy, {"policy": env.optimal_policy()}))
    breakages.append(lambda env: Recipe("", CountFloor, {"floor": 5}, Recipe("", FixedPolicy, {"policy": 1})))
    unmoved = None
    for broken in breakages:
        found = verdicts(name, monkeypatch, broken)
        same = {claim for claim, verdict in found.items() if verdict is not opposite(claim)}
        if not (unmoved := same if unmoved is None else unmoved & same):
            break
    assert unmoved == set()
