"""Episodic agents through `seqtask_lab.run` with its default settings, on one core. All times are CPU times."""

import statistics
from functools import partial

import gymnasium as gym
import numpy as np
import numpy_mdps
from measure import at_least, at_most, cpu_time, in_a_process, regrets, same_regret

import agents
import seqtask_lab
from agents.catalogue import ONLINE
from seqtask_envs import ExactScores
from seqtask_envs.model import mdp_presets
from seqtask_lab.experiments.design import ExperimentDesign

EPISODES = 100_000
REPLICATES = 100
FEWER_REPLICATES = 10
# The loop is timed over these episodes, in which a plan stands about as long as it does on average in a whole run.
LOOP_START, LOOP_STOP = 11_000, 16_000
ENVS = {
    "corridor": {"id": "TwoTaskMDP-v0", "preset": "corridor"},
    "grid": {"id": "TwoTaskMDP-v0", "preset": "grid"},
    "span": {"id": "DelayedMDP-v0", "preset": "span", "delay": {"kind": "geometric", "mean": 50}},
}
OVER_NUMPY = {
    ("psrl", "corridor"): 1.75,
    ("psrl", "grid"): 1.55,
    ("ucbvi", "corridor"): 2.1,
    ("ucbvi", "grid"): 2.1,
}
OVER_LOOP = {
    ("psrl", "corridor"): 90,
    ("psrl", "grid"): 65,
    ("ucbvi", "corridor"): 110,
    ("ucbvi", "grid"): 102,
    ("q_learning", "corridor"): 58,
    ("q_learning", "grid"): 52,
    ("coverage", "corridor"): 59,
    ("coverage", "grid"): 49,
    ("lag_psrl", "corridor"): 41,
    ("lag_psrl", "grid"): 18,
    ("lag_psrl", "span"): 37,
}


class Optimist(agents.EpisodicAgent):
    """A user's own agent: UCBVI for rewards from 0 to 1, from the public contract alone, with tables of its own."""

    def start(self):
        self.visits, self.totals = np.zeros((2, self.n_states * self.n_actions))

    def learn(self, episodes):
        cells = episodes.states * self.n_actions + episodes.actions
        self.visits += np.bincount(cells, minlength=self.visits.size)
        self.totals += np.bincount(cells, episodes.rewards, self.totals.size)

    def plan(self):
        tried = np.maximum(self.visits, 1)
        bonus = np.sqrt(np.log(self.n_episodes + 2) / (2 * tried))
        rewards = np.where(self.visits > 0, self.totals / tried + bonus, np.inf)
        rewards = rewards.reshape(self.n_states, self.n_actions)
        return self.backward_induction(rewards, self.counts.transitions(), most=1.0).policy


def _experiment(env, kind, episodes=EPISODES, replicates=1):
    return {"env": ENVS[env] | {"horizon": episodes}, "agents": [{"kind": kind}], "replicates": replicates}


def _run(*arguments):
    return seqtask_lab.run(_experiment(*arguments), 1)


def _loop_rate(name, kind):
    """The episodes a second of `act`, `step` and `observe` alone, with no scoring and no learner."""
    env = gym.make(**ENVS[name], horizon=EPISODES)
    agent = ONLINE[kind](agents.PSRL(env, seed=0) if kind == "coverage" else env, seed=0)
    env.reset(seed=0)

    def play(episodes):
        for _ in range(episodes):
            observation, terminated = env.reset()[0], False
            while not terminated:
                observation, reward, terminated, truncated, info = env.step(agent.act(observation))
                agent.observe(observation, reward, terminated, truncated, info)

    play(LOOP_START)
    return (LOOP_STOP - LOOP_START) / cpu_time(play, LOOP_STOP - LOOP_START)[0]


def _run_rate(env, kind, replicates):
    _run(env, kind, 1000)  # to compile
    seconds, result = cpu_time(_run, env, kind, EPISODES, replicates)
    return replicates * EPISODES / seconds, regrets(result)


def _over_loop(env, kind, rate):
    ratio = rate / _loop_rate(env, kind)
    return at_least(f"{kind} on {env}: speed / a Gymnasium loop", ratio, OVER_LOOP[kind, env])


def planners():
    """Ours runs before NumPy and again after it, and its two speeds are averaged, since the machine's speed drifts."""
    for (kind, env), limit in OVER_NUMPY.items():
        tables = getattr(mdp_presets, env)(epsilon=0.05)
        problem = tables["means"][..., 0], tables["transitions"], tables["stages"], EPISODES, REPLICATES
        before, _ = _run_rate(env, kind, REPLICATES)
        seconds, theirs = cpu_time(getattr(numpy_mdps, kind), *problem)
        after, ours = _run_rate(env, kind, REPLICATES)
        rate = (before + after) / 2
        name = f"{kind} on {env}"
        yield _over_loop(env, kind, after)
        yield at_least(f"{name}: speed / NumPy", rate * seconds / (REPLICATES * EPISODES), limit)
        yield same_regret(name, ours, theirs)


def episodic_agents():
    for kind, env in OVER_LOOP:
        if (kind, env) not in OVER_NUMPY:
            yield _over_loop(env, kind, _run_rate(env, kind, FEWER_REPLICATES)[0])
    pairs = [[_run_rate("grid", kind, 3) for kind in (Optimist, "ucbvi")] for _ in range(5)]
    ratio = statistics.median(own[0] / ours[0] for own, ours in pairs)
    yield at_least("a user's own UCBVI on grid: speed / ours", ratio, 0.7)


_SCRIPT = """
from seqtask_envs.jit import linking
from seqtask_lab.experiments.design import ExperimentDesign
linking.COMPILE_AFTER = 0
(job,) = ExperimentDesign({experiment}).jobs.values()
job.run(0, 1, stepped={stepped})
"""


def episodic_growth():
    """Memory is the peak of a whole process. Each case has run here before, so that process compiles nothing."""
    for name, env, kind, episodes, stepped in (
        ("planned", "grid", "psrl", 500_000, False),
        ("planned under delay", "span", "lag_psrl", 100_000, False),
        ("stepped", "corridor", "psrl", 2000, True),
    ):
        small, large = (_experiment(env, kind, size) for size in (episodes, 10 * episodes))
        short, long = (next(iter(ExperimentDesign(each).jobs.values())) for each in (small, large))
        times = [cpu_time(partial(job.run, 0, 1, stepped=stepped))[0] for job in (short, short, long, short)]
        yield at_most(f"{name}: time for 10 times the episodes", 2 * times[2] / (times[1] + times[3]), 11)
        peaks = [in_a_process(_SCRIPT.format(experiment=each, stepped=stepped))[1] for each in (small, large)]
        yield at_most(f"{name}: memory for 10 times the episodes", peaks[1] / peaks[0], 1.02)


def toy_text():
    for name, steps, limits in (
        ("FrozenLake-v1", 50_000, (2.4, 2.3, 2.4)),
        ("Taxi-v4", 4000, (5.7, 0.93, 0.62)),
    ):
        for kind, limit in zip(("psrl", "ucbvi", "q_learning"), limits, strict=True):
            experiment = {"env": {"id": name}, "agents": [{"kind": kind}], "replicates": 1}
            seqtask_lab.run(experiment | {"checkpoints": [200]}, 1)  # to compile
            seconds = cpu_time(seqtask_lab.run, experiment | {"checkpoints": [steps]}, 1)[0]
            yield at_most(f"{kind} on {name}: seconds for {steps:,} steps", seconds, limit)
    yield at_most(
        "seconds to build ExactScores of Taxi-v4", cpu_time(ExactScores, gym.make("Taxi-v4"))[0], 0.3
    )
