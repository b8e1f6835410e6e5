"""`InferredReward`, single and vector, on small envs whose true rewards the tests know."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import seqtask_lab
import wrappers.vector
from seqtask_envs import InputError
from tests.helpers import ROOT
from wrappers import BaggedReward, ContaminatedDelay, DelayedReward, InferredReward, TaskSwitch

GEOMETRIC = {"kind": "geometric", "mean": 4}
FIXTURE = ROOT / "tests" / "fixtures" / "v1" / "reward_fit.npz"


class Drift(gym.Env):
    """A point that wanders for 10 to 20 steps. It overwrites its observation in place, as some envs do."""

    observation_space = gym.spaces.Box(-10, 10, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float64)

    shortest = 10

    def __init__(self, noise_only=False, terminates=False):
        self.noise_only, self.terminates, self.point = noise_only, terminates, np.zeros(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point[:] = self.np_random.normal(size=2)
        self.left = self.np_random.integers(self.shortest, 21)
        return self.point, {}

    def step(self, action):
        self.earned = 2 + self.point[0] - 3 * action[0] ** 2
        if self.noise_only:
            self.earned = self.np_random.normal(1)
        self.point[:] = 0.7 * (self.point + self.np_random.normal(size=2))
        self.left -= 1
        ends = bool(self.left == 0)
        self.earned -= 10 * (ends and self.terminates)
        return self.point, float(self.earned), ends and self.terminates, ends and not self.terminates, {}


def truth(observations, actions):
    return 2 + observations[:, 0] - 3 * actions[:, 0] ** 2


def play(env, steps, seed=0):
    """Play at random, and return each step's reward, what arrived, what was earned and whether it was inferred."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    rows = []
    for _ in range(steps):
        _, reward, terminated, truncated, info = env.step(env.action_space.sample())
        earned = getattr(env.unwrapped, "earned", np.nan)
        rows.append((reward, info.get("arrived_reward", 0), earned, env.get_wrapper_attr("is_inferring")))
        if terminated or truncated:
            env.reset()
    return np.transpose(rows)


def new_steps(count=500):
    rng = np.random.default_rng(1)
    observations = rng.normal(size=(count, 2))
    return observations, rng.uniform(-1, 1, (count, 1)), 0.7 * (observations + rng.normal(size=(count, 2)))


def unexplained(env, scale=1):
    """The share of the true reward's variance in the fit's squared error, on new steps. A constant leaves 1."""
    steps = new_steps()
    rewards = scale * truth(*steps[:2])
    return np.mean((env.predict(*steps) - rewards) ** 2) / rewards.var()


LATE = {
    "flush": lambda env: DelayedReward(env, GEOMETRIC, "flush"),
    "drop, sums alone": lambda env: DelayedReward(env, GEOMETRIC, "drop", "aggregated"),
    "carry": lambda env: DelayedReward(env, {"kind": "uniform", "low": 20, "high": 25}, "carry"),
    "fixed, carry, sums alone": lambda env: DelayedReward(env, 37, "carry", "aggregated"),
    "a third lost": lambda env: ContaminatedDelay(DelayedReward(env, 3), 0.33, {"kind": "never"}),
    "two delays": lambda env: DelayedReward(DelayedReward(env, 3, "carry"), 4, "carry"),
    "longer than any episode": lambda env: DelayedReward(env, 1000, "flush"),
    "bags": lambda env: BaggedReward(env, 7, "aggregated"),
    "late bags": lambda env: DelayedReward(BaggedReward(env, 4), 5, "carry"),
    "bags of late rewards": lambda env: BaggedReward(DelayedReward(env, 3), 4),
    "episodes late": lambda env: DelayedReward(env, 2, unit="episode"),
    "an outer time limit": lambda env: BaggedReward(env),
}


SLOWER = (
    "carry",
    "two delays",
    "longer than any episode",
    "late bags",
    "bags of late rewards",
    "episodes late",
)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name in SLOWER)) for name in LATE]
)
def test_it_recovers_each_steps_reward(name):
    env = inferring = InferredReward(LATE[name](Drift()))
    if name == "an outer time limit":
        env = gym.wrappers.TimeLimit(env, 8)
    rewards, arrived, earned, inferred = play(env, 1550)
    assert inferred[-1]
    assert np.array_equal(rewards[inferred == 0], arrived[inferred == 0])
    assert np.mean((arrived - earned)[-300:] ** 2) > earned.var()
    assert np.mean((rewards - earned)[-300:] ** 2) < 0.15 * earned.var()
    assert unexplained(inferring) < 0.15


@pytest.fixture(scope="module")
def trained():
    env = InferredReward(BaggedReward(Drift(), 5))
    play(env, 800)
    return env


def test_it_learns_a_penalty_for_terminating():
    env = InferredReward(DelayedReward(Drift(terminates=True), 25, "carry"))
    rewards, _, earned, _ = play(env, 1000)
    assert np.abs(rewards - earned)[-200:].max() < 1
    steps = new_steps(20)
    assert np.median(env.predict(*steps, np.ones(20)) - env.predict(*steps)) == pytest.approx(-10, abs=0.1)


@pytest.mark.long
def test_it_recovers_a_table_and_stays_within_the_rewards_that_arrived():
    env = InferredReward(DelayedReward(gym.make("CliffWalking-v1", max_episode_steps=50), GEOMETRIC))
    play(env, 2500)
    cliff, up, back = env.predict([36, 36, 24], [1, 0, 2], [36, 24, 36])
    assert -100 <= cliff < -80
    assert -20 < min(up, back) <= max(up, back) <= -1


def test_it_learns_a_noisy_bandit():
    means = [0.1, 0.9, 0.8, 0.3]
    env = InferredReward(gym.make("DelayedBandit-v0", means=means, delay=6, horizon=2000))
    play(env, 2000)
    error = np.sqrt(0.25 / (1900 / 4))
    assert env.is_inferring
    assert env.predict([0] * 4, [0, 1, 2, 3], [0] * 4) == pytest.approx(means, abs=4 * error)


@pytest.mark.parametrize("name", ["flush", "bags"])
def test_it_passes_on_what_arrives_if_the_reward_cannot_be_predicted(name):
    env = InferredReward(LATE[name](Drift(noise_only=True)))
    rewards, arrived, _, _ = play(env, 1550)
    assert np.array_equal(rewards, arrived)
    assert env.held_out_score < 0.05


@pytest.mark.parametrize("predictable", [True, False])
def test_a_few_returns_are_cross_validated(predictable):
    """The first fit has had no new arrivals, and its 30 returns are fewer than its features."""
    env = InferredReward(BaggedReward(Drift(noise_only=not predictable)))
    env.unwrapped.shortest = 19
    play(env, 600)
    assert env.is_inferring == predictable
    assert (env.held_out_score > 0.5) == predictable


class HiddenSign(gym.Wrapper):
    """Pays the action times a sign that is drawn for each episode of `length` steps, and never shown."""

    def __init__(self, length):
        super().__init__(Drift())
        self.length = length

    def reset(self, **options):
        first = self.env.reset(**options)
        self.unwrapped.left, self.sign = self.length, self.np_random.choice([-1, 1])
        return first

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, float(self.sign * action[0]), *rest


@pytest.mark.long
@pytest.mark.parametrize("on_end", ["carry", "flush"])
def test_something_hidden_that_lasts_an_episode_seldom_passes_the_check(on_end):
    """If one run in 20 passes, more than 3 of 16 do so with a chance under 1%. Testing by steps lets most pass."""
    envs = [InferredReward(DelayedReward(HiddenSign(100), 5, on_end)) for _ in range(16)]
    assert sum(play(env, 1200, seed)[3].any() for seed, env in enumerate(envs)) <= 3


def test_an_episode_that_never_ends_can_pass_the_check():
    assert play(InferredReward(DelayedReward(HiddenSign(10**6), 5)), 1250)[3][-1]


@pytest.mark.parametrize(
    "late", [lambda env: DelayedReward(env, 2), lambda env: BaggedReward(env, 3), LATE["flush"]]
)
def test_a_partial_fit_loses_no_reward_of_a_short_delay(late, tmp_path):
    trained = InferredReward(late(Drift()), lambda observation, *_: observation)
    play(trained, 1200)
    trained.save_fit(tmp_path / "fit")
    env = InferredReward(late(Drift()), lambda observation, *_: observation)
    env.load_fit(tmp_path / "fit")
    for seed in range(5):
        env.reset(seed=seed)
        steps = [env.step(np.array([0.9])) for _ in range(env.unwrapped.left)]
        paid, arrived = np.transpose([(step[1], step[4]["arrived_reward"]) for step in steps])
        assert not np.allclose(paid, arrived)
        assert paid.sum() == pytest.approx(arrived.sum())
        assert np.array_equal(env.relabel([step[4]["reward_record"] for step in steps]), paid)


def test_what_a_fit_misses_is_paid_when_it_arrives():
    env = InferredReward(DelayedReward(Drift(), 2, "carry"), lambda observation, *_: observation)
    play(env, 1200)
    env.reset(seed=1)
    paid = [env.step(np.array([float(step == 3)]))[1] - env.unwrapped.earned for step in range(8)]
    assert np.subtract(paid[2:], paid[2]) == pytest.approx([0, 3, 0, -3, 0, 0], abs=0.7)


def test_it_goes_back_to_what_arrives_once_the_fit_stops_predicting(trained):
    env = copy.deepcopy(trained)
    env.unwrapped.noise_only = True
    rewards, arrived, _, inferred = play(env, 500, seed=1)
    assert inferred[0]
    assert not inferred[-1]
    assert np.array_equal(rewards[-50:], arrived[-50:])


def test_nothing_is_inferred_from_rewards_that_are_all_zero():
    env = InferredReward(DelayedReward(gym.wrappers.TransformReward(Drift(), lambda _: 0.0), 3))
    assert not play(env, 1000)[3].any()


@pytest.mark.parametrize("late", [LATE["bags"], LATE["episodes late"], LATE["carry"]])
def test_a_constant_reward_is_found(late):
    rewards = play(InferredReward(late(gym.make("CartPole-v1"))), 1300)[0]
    assert rewards[-100:] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("mode", ["anonymous", "aggregated"])
def test_a_constant_reward_is_found_in_late_episodes_of_one_length(mode):
    env = DelayedReward(gym.make("MountainCar-v0", max_episode_steps=50), 2, mode=mode, unit="episode")
    assert play(InferredReward(env), 800)[0][-100:] == pytest.approx(-1)


def test_a_step_is_not_clipped_to_the_range_of_late_bags():
    env = InferredReward(DelayedReward(BaggedReward(gym.make("Pendulum-v1"), 20), 5, "carry"))
    observations = np.tile([[-1.0, 0, 0]], (2, 1))
    play(env, 600)
    assert env.predict(observations, np.zeros((2, 1)), observations).min() > -20  # a step costs at most 16.3


def test_the_stated_delay_makes_no_difference():
    plays = [play(InferredReward(DelayedReward(Drift(), 3, stated_delay=told)), 800) for told in (3, 50)]
    assert plays[0][3].any()
    assert np.array_equal(*plays)


@pytest.mark.long
def test_a_wrapper_may_scale_what_arrives():
    env = InferredReward(gym.wrappers.TransformReward(DelayedReward(Drift(), 3), lambda reward: 1e9 * reward))
    play(env, 600)
    assert unexplained(env, 1e9) < 0.01


@pytest.mark.parametrize("name", ["fixed, carry, sums alone", "bags"])
def test_the_window_bounds_memory_and_forgets(name):
    inner = gym.wrappers.TransformReward(Drift(), lambda reward: -reward)
    env = InferredReward(LATE[name](inner), window=600)
    play(env, 700)
    size = len(pickle.dumps(env._fits))
    inner.func = float
    play(env, 1000, seed=1)
    assert unexplained(env) < 0.01
    assert len(pickle.dumps(env._fits)) < 1.05 * size


def test_each_task_has_its_own_fit():
    tasks = [{"reward": [-1]}, {"reward": [1]}]
    env = InferredReward(DelayedReward(TaskSwitch(Drift(), tasks, at=800, clock="total"), 5, "carry"))
    rewards, arrived, earned, _ = play(env, 1600)
    assert rewards[770:800] == pytest.approx(-earned[770:800], abs=0.5)
    assert np.array_equal(rewards[800:1400], arrived[800:1400])
    assert unexplained(env) < 0.01


@pytest.mark.long
def test_autoreset_steps_are_not_fitted():
    env = InferredReward(gym.wrappers.Autoreset(DelayedReward(Drift(), 30, "carry")))
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(700):
        env.step(env.action_space.sample())
    assert unexplained(env) < 0.01


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("inside", [pytest.param(False, marks=pytest.mark.long), True])
def test_a_vector_env_shares_one_fit(mode, inside):
    """No env alone takes the steps that a first fit needs."""
    make = (lambda: DelayedReward(Drift(), 17, "carry")) if inside else Drift
    envs = gym.vector.SyncVectorEnv([make] * 4, autoreset_mode=mode)
    envs = wrappers.vector.InferredReward(envs if inside else wrappers.vector.BaggedReward(envs, 6))
    observations, _ = envs.reset(seed=0)
    envs.action_space.seed(0)
    idle = np.zeros(4, bool)
    for step in range(260):
        actions = envs.action_space.sample()
        expected = truth(observations, actions) * ~idle
        observations, rewards, _, truncated, _ = envs.step(actions)
        idle = truncated & (mode is AutoresetMode.NEXT_STEP)
        if step > 220:
            assert rewards == pytest.approx(expected, abs=0.7)
    assert unexplained(envs) < 0.01


def as_image(env):
    space = gym.spaces.Box(-10, 10, (8, 8, 2), np.float64)
    return gym.wrappers.TransformObservation(env, lambda point: np.tile(point, (8, 8, 1)), space)


def test_images_need_features():
    env = DelayedReward(as_image(Drift()), 5)
    with pytest.raises(InputError, match=r"images.*features=function"):
        InferredReward(env)
    rewards, _, earned, _ = play(
        InferredReward(env, lambda image, action, _: [image[0, 0, 0], action[0]]), 900
    )
    assert np.mean((rewards - earned)[-100:] ** 2) < 0.01 * earned.var()


def test_dict_observations_are_flattened():
    space = gym.spaces.Dict(point=Drift.observation_space, flag=gym.spaces.Discrete(2))
    inner = gym.wrappers.TransformObservation(Drift(), lambda point: {"point": point, "flag": 0}, space)
    env = InferredReward(DelayedReward(inner, 5))
    play(env, 600)
    before, actions, after = new_steps(20)
    batches = [{"point": points, "flag": np.zeros(20, int)} for points in (before, after)]
    assert env.predict(batches[0], actions, batches[1]) == pytest.approx(truth(before, actions), abs=0.2)


def test_a_loaded_fit_is_used_at_once_and_outlasts_a_few_new_steps(trained, tmp_path):
    trained.save_fit(tmp_path / "fit")
    env = InferredReward(BaggedReward(Drift(), 5))
    env.load_fit(tmp_path / "fit")
    assert env.held_out_score == trained.held_out_score
    assert play(env, 650, seed=1)[3].all()
    assert np.array_equal(env.predict(*new_steps()), trained.predict(*new_steps()))
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


def test_a_fit_serves_only_the_task_that_it_was_saved_under(tmp_path):
    def switching():
        tasks = [{"reward": [1]}, {"reward": [-1]}]
        return InferredReward(BaggedReward(wrappers.TaskSwitch(Drift(), tasks, at=30, clock="total"), 5))

    env = switching()
    play(env, 900)
    env.save_fit(tmp_path / "fit")
    resumed = switching()
    resumed.load_fit(tmp_path / "fit")
    inferring = play(resumed, 60)[3]
    assert (inferring[:30].any(), inferring[30:].all()) == (False, True)


def test_a_version_1_file_opens():
    env = InferredReward(BaggedReward(Drift()))
    env.load_fit(FIXTURE)
    assert unexplained(env) < 0.15
    assert env.predict([[0.5, -1]], [[0.3]], [[1, 0]]) == pytest.approx([2.125154], abs=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"coefficients": [1.0]}, "damaged"),
        ({"mean": np.nan}, "damaged"),
        ({"chances": []}, "damaged"),
        ({"waves": np.array([print])}, "damaged"),
        ({"layout": [0, 0, 1]}, "other spaces"),
    ],
)
def test_a_bad_file_leaves_the_fit_alone(trained, tmp_path, change, message):
    np.savez(tmp_path / "bad.npz", **{**np.load(FIXTURE), **change})
    with pytest.raises(InputError, match=message):
        trained.load_fit(tmp_path / "bad.npz")
    assert unexplained(trained) < 0.01


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: InferredReward(Drift()), "nothing late"),
        (lambda: InferredReward(DelayedReward(Drift(), 0)), "nothing late"),
        (lambda: wrappers.vector.InferredReward(gym.vector.SyncVectorEnv([Drift])), "nothing late"),
        (lambda: play(InferredReward(gym.make("LinearMDP-v0")), 100), "in the middle"),
        (
            lambda: InferredReward(gym.wrappers.NormalizeReward(BaggedReward(Drift()))),
            "NormalizeReward keeps changing",
        ),
        (lambda: InferredReward(InferredReward(BaggedReward(Drift()))), "once"),
        (lambda: InferredReward(BaggedReward(Drift()), window=10), "window must be"),
        (lambda: InferredReward(BaggedReward(Drift()), features=3), "must be a function"),
        (lambda: InferredReward(BaggedReward(Drift())).predict(*new_steps()), "no fit yet"),
        (lambda: InferredReward(BaggedReward(Drift())).load_fit(__file__), "not a file that save_fit wrote"),
        (lambda: play(InferredReward(BaggedReward(Drift()), lambda *_: [np.nan]), 1), "features"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_predict_needs_batches(trained):
    before, actions, after = new_steps()
    with pytest.raises(InputError, match="one length"):
        trained.predict(before, actions[:3], after)
    with pytest.raises(InputError, match="shape"):
        trained.predict(before[:, :1], actions, after)


def test_the_spec_rebuilds_it():
    env = InferredReward(BaggedReward(gym.make("CartPole-v1")), window=700)
    assert gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))._window == 700


@pytest.mark.filterwarnings("ignore:a wrapper changes the rewards")
def test_an_experiment_does_not_skip_it():
    """The compiled loop runs our other wrappers without calling them, and would give the same regret."""
    late = {"kind": "delayed_reward", "delay": 25, "on_end": "drop", "mode": "aggregated"}
    regrets = []
    for stack in ([late], [late, {"kind": "inferred_reward"}]):
        experiment = {
            "env": {"id": "TwoTaskOnline-v0", "means": [[[0.1], [0.9]]], "horizon": 1500},
            "wrappers": stack,
            "agents": [{"kind": "ucb"}],
            "replicates": 2,
        }
        summary = seqtask_lab.run(experiment).summary
        regrets.append(summary[summary.metric == "cumulative_regret"]["mean"].iloc[-1])
    assert regrets[0] != regrets[1]
