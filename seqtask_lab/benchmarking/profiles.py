"""Performance profiles (Agarwal et al., 2021): the share of an agent's runs that score above each threshold."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking import tables
from seqtask_lab.benchmarking.scores import Scores, distinct_names
from seqtask_lab.support import plotting

_OWN_STYLE = {"color": "black", "linewidth": 2.6, "zorder": 3}
_WIDEST_VIEW = (-1.0, 1.5)
_THRESHOLDS = 401


def shares_above(agent: Scores, track: str, thresholds: Floats) -> Floats:
    """Return the share of the runs of `agent` on `track` above each of `thresholds`. Problems count equally."""
    shares = [(scores[:, None] > thresholds).mean(axis=0) for scores in agent.runs(track).values()]
    return np.asarray(np.mean(shares, axis=0))


class ProfilePlotter:
    """Draws one agent's profiles among those of its rivals. A rival looks the same in every panel.

    Args:
        own: The agent that is to stand out.
        rivals: The other agents.
        few: Whether a panel shows only four rivals: the best two on its track, a middling one and the worst.
    """

    def __init__(self, own: Scores, rivals: Sequence[Scores], few: bool) -> None:
        self._own = own
        self._names = distinct_names([own, *rivals])
        self._rivals = {track: _ranked(rivals, track, few) for track in own.played}
        looks = plotting.styles(self._names[rival] for drawn in self._rivals.values() for rival in drawn)
        self._styles: dict[str, Config] = {
            name: look | {"color": look["color"].replace("#000000", "0.5"), "markevery": 0.15}
            for name, look in looks.items()
        } | {own.name: _OWN_STYLE}

    def figure(self) -> Figure:
        """Return a titled figure with a panel for each track."""
        tracks = self._own.played
        columns = 2 if len(tracks) == 4 else min(len(tracks), 3)
        figure = self._panels(tracks, columns)
        return plotting.finish(figure, f"{tables.heading(self._own)}: simulated runs", legend=False)

    def panel(self, track: str) -> Figure:
        """Return a figure of one `track`, small enough to read on a phone."""
        return plotting.finish(self._panels([track], 1), legend=False)

    def _panels(self, tracks: Sequence[str], columns: int) -> Figure:
        rows = -(-len(tracks) // columns)
        figure, axes = plotting.grid(rows, columns)
        legend_rows = 1 + max(len(self._rivals[track]) for track in tracks) // 2
        figure.set_size_inches(4.6 * columns, (3.3 + 0.2 * legend_rows) * rows)
        figure.set_layout_engine("constrained", hspace=0.08, wspace=0.05)
        for panel, track in zip(axes.ravel().tolist(), tracks, strict=False):
            self._draw(panel, track)
        for panel in axes.flat[len(tracks) :]:
            panel.remove()
        return figure

    def _draw(self, panel: Axes, track: str) -> None:
        agents = [self._own, *self._rivals[track]]
        runs = [np.concatenate(list(agent.runs(track).values())) for agent in agents]
        # The view leaves out far outliers, which still count in the height of each curve.
        ends = np.clip([np.quantile(scores, [0.02, 0.98]) for scores in runs], *_WIDEST_VIEW)
        thresholds = np.linspace(min(ends.min(), 0) - 0.05, max(ends.max(), 1) + 0.05, _THRESHOLDS)
        for agent in agents:
            name = self._names[agent]
            label = plotting.legend_label(plotting.wrapped(name, 24))
            panel.plot(thresholds, shares_above(agent, track, thresholds), label=label, **self._styles[name])
        panel.set(xlabel="Score", ylabel="Share of runs above that score", title=track)
        panel.set(xlim=thresholds[[0, -1]], ylim=(-0.02, 1.02))
        panel.locator_params(axis="x", nbins=7, steps=[1, 2, 5, 10])
        legend = panel.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4, ncols=2, frameon=False, fontsize=9
        )
        for text in legend.get_texts():
            text.set_parse_math(False)


def _ranked(rivals: Sequence[Scores], track: str, few: bool) -> list[Scores]:
    """Return the `rivals` that played `track`, best first, and at most four of them if `few` is true."""
    ranked = sorted(
        (rival for rival in rivals if track in rival.played), key=lambda rival: -rival.estimate([track]).value
    )
    return [*ranked[:2], ranked[len(ranked) // 2], ranked[-1]] if few and len(ranked) > 4 else ranked
