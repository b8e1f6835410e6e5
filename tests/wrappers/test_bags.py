"""`BaggedReward`, and `DelayedReward` with its delay in episodes."""

import copy
import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import agents
import seqtask_lab
import wrappers
import wrappers.vector
from seqtask_envs import InputError, Log, Task, delays
from seqtask_envs.model.dataset import Dataset
from seqtask_lab.simulation.compiled_run import compiled_env
from tests.helpers import GEOMETRIC, NEVER, ROOT
from wrappers import BaggedReward, ContaminatedDelay, DelayedReward, RecordLog, TaskSwitch
from wrappers.core.stack import lateness_of

SHORT = {"kind": "geometric", "mean": 2}


class Powers(gym.Env):
    """Step n pays 2 ** n, so a sum shows which rewards are in it. Its episodes take the `lengths` in turn."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, lengths=(3, 5, 1)):
        self.lengths = lengths

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.count = self.episodes = 0
        self.left = self.lengths[self.episodes % len(self.lengths)]
        self.episodes += 1
        return 0, {}

    def step(self, action):
        reward = 2.0 ** (self.count % 40)
        self.count += 1
        self.left -= 1
        info = {"outcome": np.array([reward, 1]), "reward_part": reward, "gain": 2 * reward, "lives": 3}
        odd = self.episodes % 2 == 1
        return 0, reward, self.left == 0 and odd, self.left == 0 and not odd, info


def bag(every=None, **keywords):
    return lambda env, module=wrappers: module.BaggedReward(env, every, **keywords)


def episodes(delay, **keywords):
    return lambda env, module=wrappers: module.DelayedReward(env, delay, unit="episode", **keywords)


def late(delay, on_end="carry"):
    return lambda env, module=wrappers: module.DelayedReward(env, delay, on_end)


def stacked(*wraps):
    def wrap(env, module=wrappers):
        for each in wraps:
            env = each(env, module)
        return env

    return wrap


def play(env, count, seed=0):
    if seed is not None:
        env.reset(seed=seed)
    results = []
    for step in range(count):
        results.append(env.step(step % 2))
        if results[-1][2] or results[-1][3]:
            env.reset()
    return results


def rewards(env, count, seed=0):
    return [result[1] for result in play(env, count, seed)]


BOTH = pytest.mark.parametrize("wrap", [bag(4), episodes(SHORT)], ids=["bag", "episodes"])


@pytest.mark.parametrize(
    ("wrap", "expected"),
    [
        (bag(), [0, 0, 7, 0, 0, 0, 0, 248, 256, 0, 0, 3584]),
        (bag(1), [2**step for step in range(12)]),
        (bag(2), [0, 3, 4, 0, 24, 0, 96, 128, 256, 0, 1536, 2048]),
        (bag(3), [0, 0, 7, 0, 0, 56, 0, 192, 256, 0, 0, 3584]),
        (episodes(0), [0, 0, 7, 0, 0, 0, 0, 248, 256, 0, 0, 3584]),
        (episodes(1), [0, 0, 0, 0, 0, 0, 0, 7, 248, 0, 0, 256]),
        (episodes(2), [0, 0, 0, 0, 0, 0, 0, 0, 7, 0, 0, 248]),
        (stacked(bag(2), late(1)), [0, 0, 3, 4, 0, 24, 0, 96, 128, 256, 0, 1536]),
        (stacked(late(2), bag(2)), [0, 0, 1, 0, 6, 0, 24, 32, 64, 0, 384, 512]),
        (stacked(bag(2), bag(3)), [0, 0, 7, 0, 0, 24, 0, 224, 256, 0, 0, 3584]),
        (stacked(bag(2), episodes(1)), [0, 0, 0, 0, 0, 0, 0, 7, 248, 0, 0, 256]),
        (stacked(episodes(1), bag(2)), [0, 0, 0, 0, 0, 0, 0, 7, 248, 0, 0, 256]),
        (stacked(episodes(1), episodes(1)), [0, 0, 0, 0, 0, 0, 0, 0, 7, 0, 0, 248]),
        (stacked(late(1), episodes(1)), [0, 0, 0, 0, 0, 0, 0, 3, 124, 0, 0, 128]),
        (stacked(episodes(1), late(2)), [0, 0, 0, 0, 0, 0, 0, 0, 0, 7, 248, 0]),
    ],
)
def test_what_is_paid_and_when(wrap, expected):
    results = play(wrap(Powers()), 12)
    assert [result[1] for result in results] == expected
    for (*_, info), total in zip(results, expected, strict=True):
        assert info["arrivals"] == ((total,) if total else ())
        assert info.get("arrived_outcomes", ()) == (((total, total.bit_count()),) if total else ())
        assert info.keys() - {"arrivals", "arrived_outcomes"} <= {"lives", "gain"}
    assert not any("gain" in info for *_, info in results[1:])


@pytest.mark.parametrize("wrap", [bag, lambda **keywords: episodes(0, **keywords)])
def test_a_sum_of_zero_is_an_arrival_unless_only_sums_are_shown(wrap):
    def run(mode):
        env = gym.wrappers.TransformReward(gym.make("CartPole-v1", max_episode_steps=2), lambda reward: 0.0)
        return [info for *_, info in play(wrap(mode=mode)(env), 2)]

    assert run("anonymous") == [{"arrivals": ()}, {"arrivals": (0.0,)}]
    assert run("aggregated") == [{"aggregated": True}] * 2


def test_random_delays_count_episodes_whatever_their_lengths():
    """Each return is its episode's number. Were the delay in steps, or off by one, the mean would be far off."""

    class Numbered(Powers):
        def step(self, action):
            observation, _, terminated, truncated, _ = super().step(action)
            return observation, float(self.episodes * (self.left == 0)), terminated, truncated, {}

    env = episodes(delays.Mixture([SHORT, NEVER], [0.75, 0.25]))(Numbered())
    ends = [info["arrivals"] for _, _, *flags, info in play(env, 6003) if any(flags)]
    waits = [now - earned for now, arrivals in enumerate(ends, 1) for earned in arrivals]
    assert env.delivered + env.pending + env.lost == len(ends) == 2001
    assert env.delivered == len(waits)
    assert np.mean(waits) == pytest.approx(2, abs=4 * (6 / len(waits)) ** 0.5)
    assert env.lost / 2001 == pytest.approx(0.25, abs=4 * (0.25 * 0.75 / 2001) ** 0.5)


def test_a_delay_by_reward_looks_at_the_return():
    env = episodes(delays.ByReward(0, 1, threshold=200))(Powers())
    assert rewards(env, 12) == [0, 0, 7, 0, 0, 0, 0, 0, 248, 0, 0, 256]


def test_a_reset_drops_the_unpaid_sum_and_a_seed_drops_everything():
    env = episodes(1)(Powers((3,)))
    play(env, 5)
    assert env.pending == 2
    env.reset()
    assert (env.pending, env.dropped, env.lost) == (1, 1, 1)
    assert rewards(env, 7, seed=None) == [0, 0, 7, 0, 0, 224, 0]
    assert rewards(env, 6) == [0, 0, 0, 0, 0, 7]
    assert (env.delivered, env.pending, env.lost) == (1, 1, 0)

    env = BaggedReward(Powers((9,)), 2)
    play(env, 3)
    env.reset()
    assert (rewards(env, 2, seed=None), env.dropped) == ([0, 24], 1)


@BOTH
def test_a_loop_that_always_cuts_episodes_short_raises(wrap):
    env = wrap(Powers((9,)))
    env.reset(seed=0)
    for _ in range(4):
        env.step(0)
        env.reset()
    env.step(0)
    with pytest.raises(InputError, match="5 episodes were reset before"):
        env.reset()


def test_a_time_limit_outside_ends_an_episode():
    env = gym.wrappers.TimeLimit(episodes(1)(Powers((9,))), 2)
    assert rewards(env, 6) == [0, 0, 0, 3, 0, 12]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (bag(0), "every must be at least 1"),
        (bag(2.5), "every must be a whole number"),
        (bag(True), "every must be a whole number"),
        (bag(mode="attributed"), "no single origin"),
        (bag(mode="sums"), "mode"),
        (episodes(1, mode="attributed"), "no single origin"),
        (episodes(1, on_end="carry"), "leave on_end out"),
        (episodes([1, 2]), "^delay: .* one distribution"),
        (episodes(1, stated_delay=[1, 2]), "^stated_delay: .* one distribution"),
        (lambda env: DelayedReward(env, 1, unit="episodes"), "unit"),
        (lambda env: DelayedReward(bag(2)(env), 1, mode="attributed"), "cannot be attributed"),
        (lambda env: DelayedReward(episodes(0)(env), 1, "carry", "attributed"), "cannot be attributed"),
        (stacked(bag(), late(3, None)), "holds nothing back"),
        (stacked(episodes(1), late(3, None)), "holds nothing back"),
        (lambda env: TaskSwitch(bag(2)(env), [{}]), "must go inside"),
        (lambda env: ContaminatedDelay(bag(2)(env), 0.1, 5), "BaggedReward has no distribution"),
        (lambda env: ContaminatedDelay(episodes(1)(env), 0.1, 5, [0]), "leave actions out"),
        (lambda env: ContaminatedDelay(episodes(1)(env), 0.1, 5, rewards="high"), "holds bags or returns"),
        (lambda env: BaggedReward(gym.make("LinearMDP-v0")), "not BaggedReward"),
        (lambda env: play(BaggedReward(gym.wrappers.TransformReward(env, lambda r: [r, r])), 1), "scalar"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(InputError, match=message):
        build(Powers())


def test_contamination_counts_episodes_and_passes_over_a_bag():
    env = ContaminatedDelay(BaggedReward(episodes(0)(Powers())), 1, outlier=2)
    assert (env.distance, rewards(env, 9)) == (1, [0] * 8 + [7])
    assert env.get_wrapper_attr("delay_model").true == (delays.Fixed(0),)
    assert env.env.env.task.episode_delay == delays.Fixed(0)


def test_a_bag_across_a_task_switch_has_each_reward_under_its_own_task():
    env = TaskSwitch(Powers((4,)), [{"reward": [1, 0]}, {"reward": [0, 100]}], at=2)
    results = play(BaggedReward(env, 3), 4)
    assert [result[1] for result in results] == [0, 0, 103, 100]
    assert [info["arrived_outcomes"] for *_, info in results] == [(), (), ((7, 3),), ((8, 1),)]
    assert not any("outcome" in info for *_, info in results)


def test_a_stack_says_its_kinds_of_lateness():
    wrap = stacked(bag(4), late(GEOMETRIC, "drop"), episodes(1, mode="aggregated"))
    expected = (
        ("episode", "carry", "aggregated", None, False),
        ("step", "drop", "anonymous", None, False),
        ("bag", "flush", "anonymous", 4, False),
    )
    assert lateness_of(RecordLog(wrap(Powers()))) == expected
    assert lateness_of(gym.vector.SyncVectorEnv([lambda: wrap(Powers())] * 2)) == expected
    assert lateness_of(wrap(gym.vector.SyncVectorEnv([Powers]), wrappers.vector)) == expected
    assert lateness_of(Powers()) == ()
    assert [lateness_of(each(Powers()))[0].instant for each in (bag(1), late(0), episodes(0))] == [1, 1, 0]
    assert lateness_of(gym.make("LinearMDP-v0"))[0].unit == "episode"
    with pytest.raises(InputError, match="differ in their kinds"):
        lateness_of(gym.vector.SyncVectorEnv([Powers, lambda: wrap(Powers())]))


@BOTH
@pytest.mark.filterwarnings("ignore:.*(different from the unwrapped|infinity)")
def test_specs_copies_and_gymnasiums_checker(wrap):
    env = wrap(gym.make("CartPole-v1"))
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert rewards(rebuilt, 150) == rewards(env, 150)
    assert env.pending
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = rewards(env, 150, seed=None)
    assert [rewards(each, 150, seed=None) for each in copies] == [expected] * 2
    check_env(env, skip_render_check=True)


def play_vector(envs, count, mode):
    """Each env's rewards and arrivals, without the steps that only reset it."""
    envs.reset(seed=0)
    seen = [[] for _ in range(envs.num_envs)]
    idle = np.zeros(envs.num_envs, bool)
    for _ in range(count):
        _, paid, terminated, truncated, info = envs.step(np.zeros(envs.num_envs, int))
        ended = terminated | truncated
        assert not paid[idle].any()
        for env in np.flatnonzero(~idle):
            own = info["final_info"] if ended[env] and mode is AutoresetMode.SAME_STEP else info
            assert own.keys().isdisjoint(["outcome", "reward_part"])
            seen[env].append((paid[env], own["arrivals"][env]))
        idle = ended & (mode is AutoresetMode.NEXT_STEP)
        if mode is AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    return seen


LENGTHS = [(3, 5, 1), (4,), (7, 2)]


def three_envs(mode):
    return gym.vector.SyncVectorEnv([lambda each=each: Powers(each) for each in LENGTHS], autoreset_mode=mode)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "wrap",
    [bag(), bag(3), episodes(SHORT), stacked(late(2), bag(3)), stacked(bag(2), episodes(SHORT), late(1))],
)
def test_each_env_of_a_vector_gets_what_it_would_alone(wrap, mode):
    envs = wrappers.vector.RecordLog(wrap(three_envs(mode), wrappers.vector))
    for seed, seen in enumerate(play_vector(envs, 80, mode)):
        alone = RecordLog(wrap(Powers(LENGTHS[seed])))
        assert seen == [(result[1], result[4]["arrivals"]) for result in play(alone, len(seen), seed)]
        assert envs.logs[seed] == dataclasses.replace(alone.log, actions=np.zeros(len(seen)))
    assert envs.log.bagged


def test_a_vector_env_keeps_its_delays_when_more_are_drawn():
    """Delays are drawn 1,024 rounds ahead, and the env with the longer episodes leaves most of them unused."""
    envs = gym.vector.SyncVectorEnv([lambda: Powers((1,)), lambda: Powers((7,))], autoreset_mode="SameStep")
    seen = play_vector(episodes(SHORT)(envs, wrappers.vector), 1200, AutoresetMode.SAME_STEP)[1]
    assert [reward for reward, _ in seen] == rewards(episodes(SHORT)(Powers((7,))), 1200, seed=1)


def test_seeding_one_env_of_a_vector_leaves_the_others_sums():
    envs = episodes(1)(gym.vector.SyncVectorEnv([lambda: Powers((3,))] * 2), wrappers.vector)
    envs.reset(seed=0)
    for _ in range(5):
        envs.step([0, 0])
    envs.reset(seed=[5, None], options={"reset_mask": np.array([True, False])})
    paid = np.array([envs.step([0, 0])[1] for _ in range(7)]).T
    assert paid.tolist() == [[0, 0, 0, 0, 0, 0, 7], [0, 7, 0, 0, 0, 56, 0]]


@BOTH
def test_a_copy_of_a_native_vector_env_goes_on_alike(wrap):
    envs = wrap(gym.make_vec("DelayedBandit-v0", 3, means=[0.5, 0.5], delay=2, horizon=9), wrappers.vector)
    play_vector(envs, 25, AutoresetMode.NEXT_STEP)
    twins = [envs, copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))]
    first, *others = ([each.step([0, 1, 0])[1].tolist() for _ in range(60)] for each in twins)
    assert others == [first] * 2
    assert np.any(first)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_logs_inside_and_outside(ending, tmp_path):
    env = RecordLog(episodes(1)(truth := RecordLog(Powers())))
    play(env, 12)
    log = env.log
    assert (truth.log.rewards.tolist(), truth.log.bagged) == ([2**step for step in range(12)], False)
    assert (log.bagged, log.arrival_steps.tolist()) == (True, [7, 8, 11])
    assert log.outcomes.tolist() == [[7, 3], [248, 5], [256, 1]]
    seqtask_lab.save_log(log, tmp_path / f"log.{ending}")
    loaded = seqtask_lab.load_log(tmp_path / f"log.{ending}")
    assert loaded == log == seqtask_lab.load_log(ROOT / "tests" / "fixtures" / "v2" / "returns.csv")
    assert loaded != dataclasses.replace(log, bagged=False)
    data = Dataset.from_log(loaded, Task(2, reward=[0, 1]))
    assert (data.delayed, data.rewards.tolist()) == (True, [0, 0, 0, 0, 0, 0, 0, 3, 5, 0, 0, 1])
    with pytest.raises(InputError, match="cannot be applied to a sum"):
        Dataset.from_log(loaded, Task(2, reward=max))


def test_a_log_before_the_first_arrival():
    env = RecordLog(BaggedReward(Powers()))
    play(env, 2)
    assert Dataset.from_log(env.log, Task(2, reward=[0, 1])).rewards.tolist() == [0, 0]
    with pytest.raises(InputError, match="bagged needs arrival_steps"):
        Log([0], [0], [[1]], [[1]], bagged=True)


def bandit(horizon=10):
    return gym.make("DelayedBandit-v0", means=[0.2, 0.8], delay=0, horizon=horizon)


@pytest.mark.parametrize(
    ("wrap", "stated"),
    [
        (bag(4), None),
        (episodes(1, stated_delay=3), delays.Fixed(3)),
        (stacked(episodes(3), late(2)), None),
        (stacked(late(2), bag(4)), None),
    ],
)
def test_no_agent_is_told_a_delay_in_steps(wrap, stated):
    env = gym.wrappers.FlattenObservation(wrap(bandit()))
    task = agents.UCB(env).task
    assert (task.bagged, task.delay, task.feedback, task.episode_delay) == (True, None, "aggregated", stated)
    for build, message in [
        (agents.ODAAF, "pass mean_delay"),
        (agents.TrustingAgent, "delay"),
        (lambda env: agents.BlockLearner(env).fit(Log([0], [0], [[1, 0]], [[1]])), "pass settle"),
    ]:
        with pytest.raises(InputError, match=message):
            build(env)
    assert agents.ODAAF(env, mean_delay=2).act(env.reset(seed=0)[0]) in (0, 1)
    with pytest.raises(InputError, match="as do bags"):
        agents.ST2C(wrap(gym.make("StructuredBandit-v0")))
    assert "arrive added up" in seqtask_lab.audit(wrap(gym.make("StructuredBandit-v0"))).verdict


def test_an_agent_learns_from_each_steps_sum_in_either_mode():
    def actions(mode):
        env = BaggedReward(bandit(200), 4, mode)
        agent = agents.UCB(env, seed=0)
        observation, _ = env.reset(seed=0)
        played = []
        for _ in range(200):
            played.append(agent.act(observation))
            agent.observe(*env.step(played[-1]))
        return played

    assert actions("anonymous") == actions("aggregated")


@pytest.mark.parametrize(
    ("table", "paid_by"),
    [
        ({"kind": "bagged_reward", "every": 4}, [0, 4, 10]),
        ({"kind": "delayed_reward", "delay": 0, "unit": "episode"}, [0, 0, 10]),
    ],
)
def test_an_experiment_gives_an_agent_the_sums(table, paid_by):
    seen = []

    class Listener(agents.UCB):
        def observe(self, observation, reward, *rest):
            seen.append(reward)
            super().observe(observation, reward, *rest)

    env = {"id": "DelayedBandit-v0", "means": [1, 1], "delay": 0, "horizon": 10}
    seqtask_lab.run({"env": env, "wrappers": [table], "agents": [{"kind": Listener}], "replicates": 1})
    assert np.cumsum(seen[-10:])[[2, 6, 9]].tolist() == paid_by


@BOTH
def test_the_compiled_loop_takes_only_delays_in_steps(wrap):
    assert compiled_env(late(1)(bandit())) is not None
    assert compiled_env(wrap(bandit())) is None
