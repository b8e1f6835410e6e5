"""The names that a user gives to a live agent's actions, contexts and outcomes."""

import contextlib
import re
from collections.abc import Mapping, Sequence

from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError

Labels = Mapping[str, list[str]]  # under "actions", "contexts" and "outcomes", if they were given

# A label of an outcome or a feature titles a column of the journal's table, beside these.
_OWN_COLUMNS = re.compile(
    r"id|step|time|episode|task|context|action|propensity|format_version|terminated|is_arrival|reward_low|reward_high|observation_type"
    r"|(probability|outcome|observation)_\d+"
)


def checked_labels(task: Task, **given: Sequence[str] | None) -> Labels:
    """Check `actions`, `contexts` and `outcomes` against the task. With features, `contexts` names their columns."""
    counts = {
        "actions": task.n_actions,
        "contexts": task.n_features or task.n_contexts,
        "outcomes": None if task.weights is None else task.weights.size,
    }
    labels = {name: _texts(name, texts, counts[name]) for name, texts in given.items() if texts is not None}
    titles = [*labels.get("outcomes", ()), *(labels.get("contexts", ()) if task.n_features else ())]
    _refuse_repeats("outcomes and contexts", titles)
    for text in titles:
        if _OWN_COLUMNS.fullmatch(_folded(text)):
            raise InputError(f"the journal's log has a column {text!r} of its own, so choose another label")
    return labels


def _texts(name: str, given: Sequence[str], count: int | None) -> list[str]:
    texts = list(checks.entries(name, given))
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(
            f"{name} must be a list of labels, each of them some text, not {checks.brief(given)}"
        )
    if count not in (None, len(texts)):
        raise InputError(f"{name} has {len(texts):,} labels, and the task needs {count:,}")
    _refuse_repeats(name, list(map(str, texts)))
    return list(map(str, texts))


def _folded(text: str) -> str:
    """What the commands take for one label, whatever its case or spacing, or the way that a number is written."""
    with contextlib.suppress(ValueError):
        return repr(float(text))
    return re.sub(r"[\s_]+", "_", text.strip().casefold())


def _refuse_repeats(name: str, texts: list[str]) -> None:
    seen: set[str] = set()
    for text in texts:
        if _folded(text) in seen:
            raise InputError(f"{name}: the label {text!r} comes twice, apart from case and spacing")
        seen.add(_folded(text))
