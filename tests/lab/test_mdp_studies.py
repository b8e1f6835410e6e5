"""The studies of MDPs: that their claims hold, and that each can fail."""

import itertools
from types import SimpleNamespace

import pytest

import seqtask_lab
from seqtask_lab import studies
from seqtask_lab.studies.evidence import Evidence, Verdict
from tests.manual.generated import result_of

pytestmark = [pytest.mark.optimised, pytest.mark.filterwarnings("ignore")]

NAMES = studies.SECTIONS["Episodic MDPs"]


def verdicts(name, rows):
    claims = studies.analysis(name).claims(Evidence(SimpleNamespace(replicates=rows)))
    return {claim.claim: claim.verdict for claim in claims}


def mislabelled(rows):
    """The rows with two labels swapped wherever both occur, and then with regret that stops at 10,000 episodes."""
    columns = [name for name in ("agent", "env.variant", "case") if name in rows]
    for column in columns:
        labels = rows[column].astype(str)
        others = [rows[name] for name in columns if name != column]
        for one, other in itertools.combinations(labels.unique(), 2):
            pair = labels.where(labels.isin([one, other]))
            both = pair.groupby(others, observed=True).transform("nunique") == 2
            yield rows.assign(**{column: labels.mask(both, labels.replace({one: other, other: one}))})
    early = rows["value"].where(rows["step"] == 10_000)
    keys = [rows[name] for name in rows if name not in ("step", "value")]
    yield rows.assign(value=early.groupby(keys, observed=True).transform("max"))


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_each_claim_holds_and_fails_on_mislabelled_results(name):
    rows = result_of(name).replicates
    standing = verdicts(name, rows)
    assert set(standing.values()) == {Verdict.HOLDS}
    wrong = [verdicts(name, each) for each in mislabelled(rows)]
    assert [claim for claim in standing if all(each[claim] is not Verdict.FAILS for each in wrong)] == []


@pytest.mark.parametrize("name", NAMES)
def test_a_short_run_gives_each_claim_its_figure_and_does_not_bear_them_all_out(name):
    experiment = studies.experiment(name) | {"replicates": 2, "checkpoints": [2, 20]}
    for part in (experiment, *experiment["cases"]):
        part["env"]["horizon"] = 20
    result = seqtask_lab.run(experiment, 1)
    analysis = studies.analysis(name)
    claims = list(analysis.claims(Evidence(result)))
    own = analysis.figures(result) if hasattr(analysis, "figures") else {}
    assert set(own) == {claim.figure for claim in claims} - {"regret", "frontier"}
    assert Verdict.FAILS in {claim.verdict for claim in claims}
