"""The benchmark's result, on simulated scores: its numbers, intervals, tables, figures, page and stored form."""

import json
import math
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len
from scipy import stats

from seqtask_envs import InputError
from seqtask_lab import BenchmarkResult, load_benchmark
from seqtask_lab.benchmarking import intervals, result_file
from seqtask_lab.benchmarking import result as results
from seqtask_lab.benchmarking.scores import COLUMNS, ProblemOutline, TrackOutline
from seqtask_lab.benchmarking.tables import by_track
from seqtask_lab.benchmarking.tracks import TRACKS, VERSION
from seqtask_lab.support import files, pages
from tests.helpers import ROOT

FIXTURE = ROOT / "tests" / "fixtures" / "v1" / "benchmark.json"
HOSTILE = "_a $x^$ <b>&|*\\%\x1b[2J"

OUTLINE = {
    track: TrackOutline(
        f"What {track} tests.",
        8,
        {f"{track}{i}": ProblemOutline(f"What {track}{i} tests.", 2048, deployment) for i in range(count)},
    )
    for track, count, deployment in [("a", 2, 4096), ("b", 3, 0), *((name, 1, 0) for name in "cdef")]
}


def built(name, losses, *, version=VERSION, split="test", outline=OUTLINE, **more):
    """Build a result from each problem's list of (online loss, later loss). A problem starts with its track's name."""
    rows = [(key[0], key, i, *pair) for key, pairs in losses.items() for i, pair in enumerate(pairs)]
    return BenchmarkResult(name, version, split, pd.DataFrame(rows, columns=COLUMNS), outline=outline, **more)


def scoring(name, tracks, count=8, noise=0.0, seed=0, **more):
    """Build a result whose scores on each of `tracks` are normal, around the mean that it maps to."""
    random = np.random.default_rng(seed)
    losses = {
        problem: [(1 - score + noise * random.normal(), 0) for _ in range(count)]
        for track, score in tracks.items()
        for problem in OUTLINE[track].problems
    }
    return built(name, losses, **more)


def cells(markdown):
    lines = [line for line in markdown.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


@pytest.fixture(autouse=True)
def baselines(tmp_path, monkeypatch):
    """An empty folder in place of the shipped one."""
    monkeypatch.setattr(results, "BASELINE_RESULTS", tmp_path / "shipped")
    return tmp_path / "shipped"


@pytest.fixture
def rivals(baselines):
    scoring("Chance", dict.fromkeys(OUTLINE, 0)).save(baselines / "1.json")
    scoring("Strong", {"a": 0.9, "b": 0.7}, count=4).save(baselines / "2.json")
    scoring("Narrow", {"b": 0.95}).save(baselines / "3.json")
    scoring("Elsewhere", {"c": 0.3}).save(baselines / "4.json")
    scoring("Old", {"a": 1}, version=VERSION + 1).save(baselines / "5.json")


@pytest.fixture
def small():
    losses = {
        "b2": [(0.5, 0), (0.5, 0)],
        "a0": [(0.1, 0.5), (0.1, 0.9)],
        "a1": [(2.5, 0.1), (0.1, 0.1), (-0.2, 0.1)],
        "b0": [(0.1, 0), (0.3, 0)],
        "b1": [(0.0, 0), (-0.4, 0)],
    }
    return built("Mine", losses, left_out={"c": "it needs discrete actions"}, warnings=["Take care."])


# The numbers


def test_problems_and_then_tracks_count_equally_and_nothing_is_clipped(small):
    assert list(small.problems) == [
        "track",
        "problem",
        "score",
        "se",
        "online_loss",
        "later_loss",
        "replicates",
    ]
    assert small.problems["problem"].tolist() == ["a0", "a1", "b0", "b1", "b2"]
    assert small.problems["score"].tolist() == pytest.approx([0.2, 0.1, 0.8, 1.2, 0.5])
    assert small.problems.iloc[0, 3:].tolist() == pytest.approx([0.2, 0.1, 0.7, 2])
    assert small.replicates["score"].min() == pytest.approx(-1.6)
    assert list(small.tracks) == ["track", "score", "low", "high"]
    assert small.tracks["score"].tolist() == pytest.approx([0.15, 2.5 / 3])
    assert small.score == pytest.approx((0.15 + 2.5 / 3) / 2)
    assert [type(number) for number in (small.score, *small.interval)] == [float] * 3
    assert small.left_out == {"c": "it needs discrete actions"} | dict.fromkeys("def", "it was not chosen")


def test_a_new_result_takes_its_outline_from_the_tracks():
    track = next(iter(TRACKS.values()))
    rows = pd.DataFrame([(track.name, each.name, 0, 0.25, 0) for each in track.problems], columns=COLUMNS)
    result = BenchmarkResult(
        name="x", version=VERSION, split="tune", replicates=rows, left_out={}, warnings=[]
    )
    first = track.problems[0]
    assert result.outline[track.name].problems[first.name] == (first.tests, first.horizon, first.deployment)
    assert result.outline[track.name].replicates == track.replicates
    assert [track.name, *result.left_out] == list(TRACKS)
    with pytest.raises(InputError, match=f"has version {VERSION} of the benchmark"):
        BenchmarkResult("x", VERSION + 1, "tune", rows)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[rows["problem"] != "a1"], "'a1' is missing from the track 'a'"),
        (lambda rows: rows.replace({"problem": {"a1": "a00"}}), "'a00' is not in the track 'a'"),
        (lambda rows: rows.iloc[1:], "a0 must be numbered"),
        (lambda rows: pd.concat([rows, rows.iloc[:1]]), "a0 must be numbered"),
        (lambda rows: rows.assign(later_loss=np.nan), r"a0: later_loss\[0\] is nan"),
        (lambda rows: rows.iloc[:0], "at least one track"),
    ],
)
def test_replicates_that_would_give_a_misleading_score_are_refused(small, change, message):
    with pytest.raises(InputError, match=message):
        BenchmarkResult("x", VERSION, "test", change(small.replicates), outline=OUTLINE)


def test_json_is_strict_and_has_the_documented_keys():
    printed = json.loads(files.to_json(scoring("x", {"c": 0.5}, count=1).as_json()))
    assert " ".join(printed) == "name version split score interval tracks problems left_out warnings"
    assert (printed["score"], printed["interval"]) == (0.5, [None, None])
    assert printed["problems"][0].items() >= {"problem": "c0", "se": None, "replicates": 1}.items()


# Intervals


def test_the_interval_is_as_wide_as_welchs():
    """Resampling all five replicates or leaving out Student's t would make it about a tenth narrower."""
    result = scoring("x", {"a": 0.5, "b": 0.2}, count=5, noise=0.1)
    variances = (result.problems["se"] * np.array([1 / 4] * 2 + [1 / 6] * 3)) ** 2
    freedom = variances.sum() ** 2 / (variances**2 / 4).sum()
    expected = 2 * stats.t.ppf(0.975, freedom) * math.sqrt(variances.sum())
    # The width between two percentiles of 4,000 resamples has a standard error of 1.5%.
    assert np.ptp(result.interval) == pytest.approx(expected, rel=3 * 0.015)


def test_an_interval_depends_on_nothing_but_the_scores():
    both = scoring("x", {"a": 0.5, "b": 0.2}, noise=0.1)
    shuffled = both.replicates.sample(frac=1, random_state=0)
    assert BenchmarkResult("y", VERSION, "test", shuffled, outline=OUTLINE).interval == both.interval
    alone = BenchmarkResult("y", VERSION, "test", shuffled[shuffled["track"] == "b"], outline=OUTLINE)
    assert list(alone.interval) == both.tracks.iloc[1, 2:].tolist()


def test_differences_between_problems_are_not_noise():
    result = built("x", {"a0": [(0, 0)] * 5, "a1": [(1, 0)] * 5})
    assert result.interval == (0.5, 0.5)


def test_one_replicate_gives_an_unknown_interval():
    result = scoring("x", {"a": 0.5, "b": 0.2}, count=1)
    assert np.isnan([*result.interval, *result.problems["se"], *result.tracks["low"]]).all()
    for text in (
        *(result.table(format) for format in ("text", "markdown", "latex")),
        result.table(by="problem"),
    ):
        assert "[unknown]" in text
        assert "nan" not in text
    assert "cannot tell" in repr(result.compare(scoring("y", {"a": 0})))


def assert_covers(interval_of, trials):
    random = np.random.default_rng(0)
    covered = [low <= 0 <= high for _, low, high in (interval_of(random).estimate() for _ in range(trials))]
    assert np.mean(covered) == pytest.approx(0.95, abs=3 * math.sqrt(0.95 * 0.05 / trials))


@pytest.mark.long
@pytest.mark.parametrize(("count", "trials"), [(5, 4000), (8, 2000), (64, 600)])
def test_intervals_cover_the_true_score(count, trials):
    """With five replicates, the plain percentile bootstrap covers it 88% of the time."""

    def track(random):
        noises = np.geomspace(0.05, 0.3, 6)
        return intervals.average(
            intervals.resampled_mean(random.normal(0, noise, count), str(noise)) for noise in noises
        )

    assert_covers(track, trials)


@pytest.mark.long
@pytest.mark.parametrize("counts", [(8, 8), (64, 8), (5, 6)])
def test_intervals_cover_the_true_difference(counts):
    def problem(random, name):
        instances = random.normal(0, 0.3, max(counts))
        first, second = (instances[:count] + random.normal(0, 0.1, count) for count in counts)
        return intervals.resampled_difference(first, second, name)

    assert_covers(lambda random: intervals.average(problem(random, name) for name in "pqr"), 1000)


# Comparisons


def test_a_comparison_pairs_the_replicates_of_the_shared_tracks():
    first = scoring("First", {"a": 0.51, "b": 0.23, "c": 1}, noise=0.3)
    second = scoring("Second", {"a": 0.5, "b": 0.2, "d": 0}, noise=0.3)
    found = first.compare(second)
    assert found.tracks["difference"].tolist() == pytest.approx([0.01, 0.03])
    assert [found.difference, *found.interval] == pytest.approx([0.02] * 3)
    assert found.left_out == {"c": "First", "d": "Second"}
    text = " ".join(repr(found).split())
    assert text.startswith("First scores higher than Second.")
    assert "Mean 0.020 [0.020, 0.020]" in text
    assert "c (only First played it), d (only Second played it)" in text
    assert repr(second.compare(first)).startswith("Second scores lower than First.")


@pytest.mark.parametrize("count", [3, 7])
def test_unequal_counts_still_give_the_difference_of_the_scores(count):
    first = scoring("First", {"b": 0.5}, noise=0.3)
    second = scoring("Second", {"b": 0.4}, count, noise=0.3, seed=1)
    found, reverse = first.compare(second), second.compare(first)
    assert found.difference == pytest.approx(first.score - second.score, abs=1e-14)
    assert found.interval[0] < found.difference < found.interval[1]
    assert reverse.interval == pytest.approx((-found.interval[1], -found.interval[0]))
    assert f"Second ({count} of 8 on b)" in " ".join(repr(found).split())


def test_unpaired_replicates_add_their_own_variance():
    """The mean of 8 values minus that of the first 2 has a variance of 1/2 - 1/8, if each value's is 1."""
    values = np.random.default_rng(0).normal(size=(400, 8))
    variances = [intervals.resampled_difference(row, row[:2], "p").variance for row in values]
    assert np.mean(variances) == pytest.approx(1 / 2 - 1 / 8, abs=3 * stats.sem(variances))


def test_a_rival_is_a_result_a_name_or_a_path(rivals, tmp_path):
    mine = scoring("Mine", {"b": 0.5})
    mine.save(tmp_path)
    assert mine.compare("Narrow").difference == pytest.approx(-0.45)
    for path in (tmp_path, str(tmp_path), tmp_path / "benchmark.json"):
        assert "no clear difference between Mine and Mine (rival)" in repr(mine.compare(path))
    with pytest.raises(InputError, match=r"neither a baseline nor a file.*did you mean 'Narrow'"):
        mine.compare("narow")
    with pytest.raises(InputError, match="rivals: give a result, a baseline's name or a path, not 3"):
        mine.table(rivals=[3])


def test_rounding_in_the_file_is_no_evidence_of_a_difference(tmp_path):
    mine = scoring("Mine", {"b": 1 / 3})
    mine.save(tmp_path)
    assert "no clear difference" in repr(mine.compare(tmp_path))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"version": VERSION + 1}, f"versions {VERSION} and {VERSION + 1}"),
        ({"split": "tune"}, "test and tune splits"),
        ({"tracks": {"d": 0}}, "share no track"),
        ({"outline": {"c": TrackOutline("", 8, {"c0": ProblemOutline("", 1, 0)})}}, "on the track c differ"),
    ],
)
def test_results_of_different_problems_are_never_shown_together(other, message):
    mine, other = scoring("Mine", {"c": 0.5}), scoring("Other", **{"tracks": {"c": 0}} | other)
    for show in (
        mine.compare,
        lambda rival: mine.table(rivals=[rival]),
        lambda rival: mine.plot(rivals=[rival]),
    ):
        with pytest.raises(InputError, match=message):
            show(other)


# Tables


def test_the_table_ranks_the_baselines_and_says_what_it_leaves_out(rivals):
    table = scoring("Mine", {"a": 0.6, "b": 0.4}).table("markdown")
    assert [[cell.split(" [")[0] for cell in row] for row in cells(table)] == [
        ["Agent", "a", "b", "Mean"],
        ["Strong", "0.90", "0.70", "0.80"],
        ["**Mine**", "0.60", "0.40", "0.50"],
        ["Chance", "0.00", "0.00", "0.00"],
        ["Narrow", "", "0.95", ""],
    ]
    assert f"version {VERSION}, test split" in table
    assert "Tracks left out: c, d, e, f." in table
    assert table.endswith("Fewer replicates than the track's own: Strong (4 of 8 on a, b).\n")


def test_a_rivals_mean_is_over_the_tracks_shown_and_no_others():
    rival = scoring("Rival", {"a": 0.2, "b": 0.4, "c": 9})
    assert (
        cells(scoring("Mine", {"a": 1, "b": 1}).table("markdown", rivals=[rival]))[2][3]
        == "0.30 [0.30, 0.30]"
    )


def test_baselines_are_only_shown_for_their_own_version_and_split(rivals):
    assert [each.name for each in results.shipped("test")] == ["Chance", "Elsewhere", "Narrow", "Strong"]
    assert results.shipped("test")[0] is results.shipped("test")[0]
    assert results.shipped("tune") == []
    for other in ({"split": "tune"}, {"version": VERSION + 1}):
        assert len(cells(scoring("Mine", {"a": 1}, **other).table("markdown"))) == 2


def test_the_baselines_have_a_table_of_their_own(rivals):
    header, *rows = cells(by_track(None, results.shipped()).written("markdown"))
    assert header == ["Agent", *OUTLINE, "Mean"]
    assert [row[0] for row in rows] == ["Chance", "Strong", "Narrow", "Elsewhere"]


def test_the_table_by_problem_has_the_losses_and_the_best_rival(small, rivals):
    rows = cells(small.table("markdown", by="problem"))
    assert rows[0] == ["Problem", "Score", "Online", "Later", "Best rival"]
    assert [rows[1][0], rows[1][1][:4], *rows[1][2:]] == ["a: a0", "0.20", "0.10", "0.70", "Strong: 0.90"]
    assert rows[5] == ["b: b2", "0.50 [0.50, 0.50]", "0.50", "", "Narrow: 0.95"]
    assert len(cells(small.table("markdown", by="problem", rivals=[]))[0]) == 4


@pytest.mark.parametrize("name", ["Mine", "Z" * 150, "語" * 70])
def test_printing_fits_100_columns_and_loses_nothing(name, rivals):
    result = scoring(name, dict.fromkeys(OUTLINE, -10), noise=1, warnings=["Take care. " * 30])
    text = repr(result)
    assert max(map(cell_len, text.splitlines())) <= 100
    assert text.count(name[0]) >= name.count(name[0])
    for cell in next(row for row in cells(result.table("markdown")) if row[0] == f"**{name}**")[1:]:
        assert any(line.startswith(f"> {name[:4]}") and cell in line for line in text.splitlines())
    assert "Warning: Take care." in text


def test_latex_has_the_ends_of_the_interval_beside_the_score():
    result = scoring("Mine", {"c": -0.5}, noise=0.3)
    value, low, high = (f"{number:.2f}" for number in (result.score, *result.interval))
    assert rf"\textbf{{Mine}} & ${value}_{{\,{low}}}^{{\,{high}}}$ \\" in result.table("latex")
    assert r"95\% bootstrap" in result.table(format="latex")


@pytest.mark.parametrize("options", [{"format": "html"}, {"by": "agent"}])
def test_an_unknown_option_is_named(small, options):
    with pytest.raises(InputError, match=f"{next(iter(options))}: unknown value"):
        small.table(**options)


# Figures and the page


def test_a_profile_is_the_share_of_runs_above_each_score(small):
    first, second = small.plot().axes
    assert (first.get_title(), second.get_title()) == ("a", "b")
    shares = np.interp([-0.5, 0.2, 0.6, 0.9], *first.lines[0].get_data())
    assert shares == pytest.approx([(1 + 2 / 3) / 2, (1 / 2 + 2 / 3) / 2, 1 / 3, 1 / 6])


def test_a_panel_has_a_few_baselines_or_all_the_chosen_rivals(baselines):
    for rank in range(7):
        scoring(f"R{rank}", {"c": 1 - rank / 7}).save(baselines / f"{rank}.json")
    mine = scoring("Mine", {"c": 0.5})
    own, *others = mine.plot().axes[0].lines
    assert [line.get_label() for line in others] == ["R0", "R1", "R3", "R6"]
    assert all(own.get_linewidth() > line.get_linewidth() for line in others)
    assert len(mine.plot(rivals=results.shipped("test")).axes[0].lines) == 8


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), [], set(), ""
        self.feed(page)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]
        self.ids |= {f"#{value}" for key, value in attributes if key == "id"}

    def handle_data(self, data):
        self.text += data


def test_the_page_says_what_each_problem_tests_and_where_the_agent_lost(small, rivals):
    page = Parsed(small.page())
    assert not page.tags & {"script", "link"}
    assert all(link in page.ids or link.startswith("data:image/png") for link in page.links)
    assert "on 2 of the 6 tracks" in page.text
    assert "c is left out: it needs discrete actions" in page.text
    assert "Take care." in page.text
    assert "a1 in a: 0.10, where the best baseline scores 0.90. It lost mostly online" in page.text
    assert "a0 in a: 0.20, where the best baseline scores 0.90. It lost mostly in deployment" in page.text
    assert re.findall(r"What (\w+) tests", page.text) == ["a", "a1", "a0", "b", "b2", "b0", "b1"]
    assert page.text.count("Best baseline: Narrow") == 3


def test_names_stay_text_everywhere():
    outline = {"c": TrackOutline("<script>", 8, {"c0": ProblemOutline("<script>", 1, 0)})}
    result = scoring(HOSTILE, {"c": 0.5}, count=2, outline=outline, warnings=["<script>\x1b"])
    shown = HOSTILE.replace("\x1b", " ")
    for text in (
        repr(result),
        result.table(by="problem"),
        repr(result.compare(scoring("x", {"c": 0}, outline=outline))),
    ):
        assert shown in " ".join(text.split())
        assert "\x1b" not in text
    assert result.table("markdown").count(r"\_a \$x^\$ \<b\>\&\|\*\\% \[2J") == 2  # the row and the note
    escaped = r"\_a \$x\textasciicircum{}\$ $<$b$>$\&\textbar{}{*}\textbackslash{}\%"
    assert result.table("latex").count(escaped) == 2
    for page in map(Parsed, (result.page(), result._repr_html_())):
        assert shown in page.text
        assert "script" not in page.tags
    figure = result.plot()
    assert [text.get_text().strip() for text in figure.axes[0].get_legend().get_texts()] == [shown]
    assert pages.as_png(figure, 30)  # "$x^$" cannot be drawn as maths


# The stored form


def test_a_saved_result_comes_back_to_nine_places(tmp_path):
    result = scoring(
        "Ünï", {"a": 0.5, "b": -30}, noise=1, left_out={"c": "why"}, warnings=["w"], split="tune"
    )
    result.save(tmp_path / "new" / "benchmark.json")
    loaded = load_benchmark(tmp_path / "new")
    pd.testing.assert_frame_equal(loaded.replicates, result.replicates, rtol=0, atol=2e-10)
    for name in ("name", "version", "split", "left_out", "warnings"):
        assert getattr(loaded, name) == getattr(result, name)
    assert [loaded.outline[track] for track in "ab"] == [OUTLINE[track] for track in "ab"]


def test_format_1_opens_and_shows_whatever_the_present_problems_are():
    result = load_benchmark(FIXTURE)
    assert (result.name, result.version, result.split) == ("Stored agent", 0, "test")
    assert result.problems["score"].tolist() == pytest.approx([0.5, -0.25, 0.75])
    assert result.score == pytest.approx(0.4375)
    assert result.left_out == {"control": "it needs discrete actions"}
    assert "2 of 64 on switch, delay" in " ".join(repr(result).split())
    assert "The best action becomes the worst." in result.page()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version":1', '"format_version":2,"new":1', "format_version 2, from a later seqtask"),
        ('"format_version":1', '"format_version":"1"', "damaged: format_version"),
        ('"seqtask benchmark"', '"other"', "is not a stored benchmark result"),
        ('"tracks":{', '"tracks":', "is not JSON"),
        ('"split":"test"', '"split":"train"', "damaged: split: unknown value 'train'"),
        ('"split":"test",', "", "damaged: split: Field required"),
        ("[0.125,0.375]", "[0.125]", "losses of reversal differ in length"),
        ("[0.125,0.375]", "[0.125,null]", "damaged: tracks.switch.problems.reversal.online_loss.1"),
        ("[0.125,0.375]", "[0.125,NaN]", r"damaged: reversal: online_loss\[1\] is nan"),
        ("[0.125,0.375]", "[0.125,1e300]", "a loss must be a number within"),
        ("[0.125,0.375]", "[" * 100_000, "is not JSON"),
        ("[0.125,0.375]", " " * result_file.MAX_BYTES, "the limit is 4,000,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, old, new, message):
    assert FIXTURE.read_text().count(old) == 1
    (tmp_path / "bad.json").write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"bad\.json.*{message}"):
        load_benchmark(tmp_path / "bad.json")


def test_a_folder_without_a_result_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*benchmark\.json"):
        load_benchmark(tmp_path)
