"""Text and picture views of an episode. They show what the agent has done, and no truth."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtask_envs.model.schedule import Schedule
from seqtask_envs.support.arrays import Floats, Ints

_COLOURS = np.array([(0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167)], np.uint8)
_HEIGHT = 96
_WIDTH = 160
_MARGIN = 8
_MOST_LINES = 20


class View(NamedTuple):
    """What a frame shows: the schedule, the round, the task's index, each action's pulls and the last reward."""

    schedule: Schedule
    clock: int
    task: int
    pulls: list[int]
    reward: float | None


class MDPView(NamedTuple):
    """What a frame of an MDP shows: the run's progress, and the states in rows of `columns` with their `visits`."""

    schedule: Schedule
    episodes: int
    task: int
    visits: Ints
    state: int | None  # the present one
    columns: int


Pixels = NDArray[np.uint8]
Frame = str | Pixels


def draw(view: View, mode: str) -> Frame:
    """Return `view` as text if `mode` is `"ansi"`, and otherwise as an RGB image."""
    return _text(view) if mode == "ansi" else _image(view)


def _text(view: View) -> str:
    lines = [
        f"round {view.clock} of {view.schedule.rounds}, task {view.task + 1} of {len(view.schedule.tasks)}"
        + ("" if view.reward is None else f", last reward {view.reward:.3g}")
    ]
    for action in sorted(np.argsort(view.pulls)[::-1][:_MOST_LINES]):
        pulls = view.pulls[action]
        lines.append(f"action {action:<3} {'#' * round(30 * pulls / max(1, *view.pulls)):<30} {pulls}")
    return "\n".join(lines) + "\n"


def _image(view: View) -> Pixels:
    """A bar for each action's pulls, above a timeline that is coloured by task."""
    frame, bars = _frame_with_timeline(view.schedule, view.clock)
    action, within = np.divmod(_centres(bars.shape[1]) * len(view.pulls), 1)
    heights = 1 + np.array(view.pulls)[action.astype(int)] / max(1, *view.pulls) * (len(bars) - 1)
    filled = (np.arange(len(bars), 0, -1)[:, None] <= heights) & (np.abs(within - 0.5) < 0.42)
    bars[filled] = _COLOURS[view.task % len(_COLOURS)]
    return frame


def draw_mdp(view: MDPView, mode: str) -> Frame:
    """Return the `view` of an MDP as text if `mode` is `"ansi"`, and otherwise as an RGB image."""
    return _mdp_text(view) if mode == "ansi" else _mdp_image(view)


def _mdp_text(view: MDPView) -> str:
    width = len(str(view.visits.max()))
    cells = [
        f"[{count:>{width}}]" if state == view.state else f" {count:>{width}} "
        for state, count in enumerate(view.visits)
    ]
    rows = ["".join(cells[first : first + view.columns]) for first in range(0, len(cells), view.columns)]
    title = (
        f"{view.episodes} of {view.schedule.rounds} episodes, task {view.task + 1} of {len(view.schedule.tasks)}; "
        "visits to each state, with the present one in brackets"
    )
    return "\n".join([title, *rows]) + "\n"


def _mdp_image(view: MDPView) -> Pixels:
    """A tile for each state, darker the more it was visited and with a dot on the present one, above the timeline."""
    frame, board = _frame_with_timeline(view.schedule, view.episodes)
    rows = -(-view.visits.size // view.columns)
    side = min(board.shape[0] / rows, board.shape[1] / view.columns)
    row, down = np.divmod((_centres(board.shape[0])[:, None] - 0.5) * board.shape[0] / side + rows / 2, 1)
    column, along = np.divmod((_centres(board.shape[1]) - 0.5) * board.shape[1] / side + view.columns / 2, 1)
    states = (row * view.columns + column).astype(int)
    exists = (row >= 0) & (column >= 0) & (column < view.columns) & (states < view.visits.size)
    tiles = exists & (np.maximum(np.abs(down - 0.5), np.abs(along - 0.5)) < 0.45)
    shade = (np.log1p(view.visits) / np.log1p(max(view.visits.max(), 1)))[states[tiles], None]
    board[tiles] = (1 - shade) * 235 + shade * _COLOURS[view.task % len(_COLOURS)]
    board[tiles & (states == view.state) & (np.hypot(down - 0.5, along - 0.5) < 0.25)] = 20
    return frame


def _frame_with_timeline(schedule: Schedule, clock: int) -> tuple[Pixels, Pixels]:
    """Return a frame whose timeline is coloured by task up to round `clock`, and a view of the blank part above it."""
    frame = np.full((_HEIGHT, _WIDTH, 3), 255, np.uint8)
    inner = frame[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    rounds = _centres(inner.shape[1]) * schedule.rounds
    tasks = np.searchsorted(schedule.starts, rounds, side="right") - 1
    inner[-6:] = np.where((rounds < clock)[:, None], _COLOURS[tasks % len(_COLOURS)], 220)
    return frame, inner[:-10]


def _centres(pixels: int) -> Floats:
    """Return where the centre of each of so many `pixels` lies, from 0 to 1."""
    return np.asarray((np.arange(pixels) + 0.5) / pixels)
