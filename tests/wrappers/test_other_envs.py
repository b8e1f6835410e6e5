"""Other people's envs and wrappers: each gives the right result, or an error that names the cause."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium import wrappers as standard
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import agents
import seqtask_lab
import wrappers.vector
from seqtask_envs import InputError, Log, Task
from tests.helpers import NEVER, SWAP, Skip, play, reward_change, roll
from wrappers import ContaminatedDelay, DelayedReward, RecordLog, TaskSwitch

SIGNS = [{"reward": [1]}, {"reward": [-1]}]


class Scripted(gym.Env):
    """Action 1 pays more. `info` is a function of the step and the reward."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, info=lambda step, reward: {}, length=5, reward=lambda step, action: step + action / 2):
        self.info, self.length, self.reward = info, length, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        reward = self.reward(self.steps, int(action))
        return 0, reward, self.steps == self.length, False, self.info(self.steps, reward)


def returns(env, episodes, seeds=(0,), action=0):
    """Of whole episodes. The first resets take these seeds."""
    totals = []
    for episode in range(episodes):
        env.reset(seed=seeds[episode] if episode < len(seeds) else None)
        totals.append(0.0)
        ended = False
        while not ended:
            _, reward, terminated, truncated, _ = env.step(action)
            totals[-1] += reward
            ended = terminated or truncated
    return totals


# An `info` key is not ours merely because it has our name.
FOREIGN_INFOS = {
    "a word at the end": lambda step, reward: {"outcome": "fell"} if step == 5 else {},
    "a code at the end": lambda step, reward: {"outcome": 7} if step == 5 else {},
    "a code at every step": lambda step, reward: {"outcome": 7 * (step == 5)},
    "a vector at the end": lambda step, reward: {"outcome": [7, 7]} if step == 5 else {},
    "a task": lambda step, reward: {"task": "reach", "next_task": np.arange(2)},
    "a task's number": lambda step, reward: {"task": 3, "next_task": 1, "context": 9},
    "an opponent's action": lambda step, reward: {"action": 0},
    "an action's name": lambda step, reward: {"action": "left"},
    "a queue": lambda step, reward: {"arrivals": [4.0] * step, "aggregated": True, "origins": ["north"]},
}


@pytest.mark.parametrize("name", FOREIGN_INFOS)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: env,
        lambda env: TaskSwitch(env, SIGNS, at=3),
        lambda env: DelayedReward(env, [1, 2]),
        lambda env: DelayedReward(TaskSwitch(env, SIGNS, at=3), [1, 2], mode="attributed"),
    ],
    ids=["bare", "switch", "delay", "both"],
)
def test_another_envs_keys_change_nothing(wrap, name):
    def run(*info):
        env = RecordLog(wrap(Scripted(*info)))
        agent = agents.TwoPhaseAgent(agents.UCB(env, seed=0), agents.LagLearner(env))
        return [step[:3] for step in play(env, agent, 30)], env.log, agent.log

    assert run(FOREIGN_INFOS[name]) == run()


@pytest.mark.parametrize("name", FOREIGN_INFOS)
def test_another_envs_keys_change_nothing_in_a_vector_or_an_experiment(name):
    def run(*info):
        envs = SyncVectorEnv([lambda: Scripted(*info)] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
        envs = wrappers.vector.RecordLog(wrappers.vector.DelayedReward(envs, [1, 2], mode="attributed"))
        envs.reset(seed=0)
        for step in range(12):
            envs.step([step % 2, 1])
        experiment = {
            "env": Scripted(*info),
            "agents": [{"kind": "ucb"}],
            "checkpoints": [12],
            "metrics": ["pulls"],
        }
        return envs.log, seqtask_lab.run(experiment | {"replicates": 2}).summary["mean"].tolist()

    assert run(FOREIGN_INFOS[name]) == run()


def test_a_key_that_the_user_names_is_ours():
    env = TaskSwitch(Scripted(lambda step, reward: {"outcome": 7}), SIGNS, at=3, outcome_key="outcome")
    assert returns(env, 1) == [3 * 7 - 2 * 7]
    with pytest.raises(InputError, match="no 'outcom'; did you mean 'outcome'"):
        returns(TaskSwitch(Scripted(lambda step, reward: {"outcome": 7}), SIGNS, 3, "outcom"), 1)


@pytest.mark.parametrize(
    "wrap", [RecordLog, lambda env: DelayedReward(env, 1), lambda env: TaskSwitch(env, SWAP)]
)
def test_an_outcome_vector_that_stops_fitting_is_refused(wrap):
    env = Scripted(lambda step, reward: {"outcome": [1, 2] if step < 3 else "fell"})
    with pytest.raises(InputError, match=r"held 2 numbers at the first step.*now it is 'fell'"):
        returns(wrap(env), 1)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_delay_takes_outcomes_as_lists(mode):
    def make():
        return Scripted(lambda step, reward: {"outcome": [reward, -reward]})

    envs = wrappers.vector.RecordLog(
        wrappers.vector.DelayedReward(SyncVectorEnv([make] * 2, autoreset_mode=mode), 2)
    )
    envs.reset(seed=0)
    for _ in range(5):
        envs.step([0, 0])
    single = RecordLog(DelayedReward(make(), 2))
    returns(single, 1)
    assert envs.logs[1] == single.log
    assert single.log.outcomes.tolist() == [[step, -step] for step in range(1, 6)]


def leaky(step, reward):
    terms = {"reward_forward": reward + 1, "rawReward": reward, "episode_return": 9, "score": step}
    copies = {
        "gain": reward,
        "cost": -reward,
        "profit": np.array([reward]),
        "speed": reward + 1,
        "x_velocity": reward + 1,
        "stats": {"r": 1, "l": 2},
    }
    return {
        **terms,
        **copies,
        "debug": {"reward": reward, "paid": reward, "fuel": 9},
        "lives": 1,
        "x_position": 0.25,
    }


def test_a_delay_hides_every_form_of_the_reward_and_nothing_else():
    env = DelayedReward(Scripted(leaky), 2)
    env.reset(seed=0)
    for _ in range(5):
        info = env.step(0)[4]
        assert (set(info), info["debug"]) == ({"debug", "lives", "x_position", "arrivals"}, {"fuel": 9})


def test_a_vector_delay_hides_them_too():
    envs = SyncVectorEnv(
        [lambda: Scripted(leaky, 2), lambda: Scripted(leaky, 3)], autoreset_mode=AutoresetMode.SAME_STEP
    )
    envs = wrappers.vector.DelayedReward(envs, 1)
    envs.reset(seed=0)
    infos = [envs.step([0, 1])[4] for _ in range(7)]
    infos += [info["final_info"] for info in infos if "final_info" in info]
    shown = {"debug", "lives", "x_position", "arrivals", "final_info", "final_obs"}
    assert {key for info in infos for key in info} == shown | {f"_{key}" for key in shown}
    assert {key for info in infos for key in info.get("debug", ())} == {"fuel", "_fuel"}


def pays_at_the_end():
    return Scripted(reward=lambda step, action: float(step == 5))


@pytest.mark.parametrize(
    "use",
    [
        lambda: DelayedReward(gym.make("FrozenLake-v1"), 1000),
        lambda: ContaminatedDelay(DelayedReward(gym.make("FrozenLake-v1"), 0), 0.3, 50),
        lambda: returns(DelayedReward(pays_at_the_end(), 2), 10),
        lambda: returns(ContaminatedDelay(DelayedReward(pays_at_the_end(), 1000), 0.3, NEVER), 10),
        lambda: [
            (envs.reset(), [envs.step([0]) for _ in range(60)])
            for envs in [wrappers.vector.DelayedReward(SyncVectorEnv([pays_at_the_end]), 2)]
        ],
    ],
)
def test_a_delay_that_the_default_flush_cancels_is_refused(use):
    with pytest.raises(InputError, match='on_end="carry"'):
        use()


def test_what_the_flush_does_not_cancel_stays_legal():
    assert returns(DelayedReward(pays_at_the_end(), 0), 12) == [1] * 12
    assert returns(DelayedReward(pays_at_the_end(), 2, "flush"), 12) == [1] * 12
    assert returns(DelayedReward(pays_at_the_end(), 2, "carry"), 9) == [0] + [1] * 8
    assert returns(ContaminatedDelay(DelayedReward(pays_at_the_end(), 0), 1, NEVER), 12) == [0] * 12
    assert returns(DelayedReward(gym.make("CartPole-v1"), 1000), 9) == returns(gym.make("CartPole-v1"), 9)


@pytest.mark.parametrize("seeds", [[0], [0, 1, 2]])
def test_a_time_limit_outside_the_delay_still_flushes(seeds):
    plain = standard.TimeLimit(gym.make("Pendulum-v1"), 50)
    late = standard.TimeLimit(DelayedReward(gym.make("Pendulum-v1"), 1000, on_end="flush"), 50)
    still = np.zeros(1, np.float32)
    assert returns(late, 3, seeds, still) == pytest.approx(returns(plain, 3, seeds, still))


def test_our_envs_flush_under_max_episode_steps():
    keywords = {"means": [1, 1], "delay": 4, "on_end": "flush", "max_episode_steps": 10}
    env = gym.make("DelayedBandit-v0", **keywords)
    assert returns(env, 7) == returns(copy.deepcopy(env), 7) == [10] * 7
    for mode in ("vector_entry_point", "sync"):
        envs = gym.make_vec("DelayedBandit-v0", 2, mode, **keywords)
        envs.reset(seed=0)
        assert sum(envs.step([0, 1])[1] for _ in range(22)).tolist() == [20, 20]


def test_a_time_limit_announces_the_next_episodes_task():
    env = gym.make("TwoTaskBandit-v0", horizon=5, max_episode_steps=8)
    assert [info["next_task"] for *_, info in play(env, agents.UCB(env), 9)] == [0] * 4 + [1] * 3 + [0] * 2


class GivesUp(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(action)
        return observation, reward, terminated, self.unwrapped.steps == 3, info


def test_a_users_wrapper_that_cuts_episodes_outside_a_flush_is_refused():
    with pytest.raises(InputError, match="reset before the delay saw them end"):
        returns(GivesUp(DelayedReward(Scripted(), 2)), 6)


def test_resetting_by_hand_now_and_then_stays_legal():
    env = DelayedReward(Scripted(), 2)
    env.reset(seed=0)
    for _ in range(20):
        roll(env, 3)
        assert returns(env, 2, seeds=()) == [15, 15]
        env.reset()
    assert env.dropped == 40


class Reseeds(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=5, options=options)


def test_a_seed_from_inside_loses_no_carried_reward():
    assert returns(DelayedReward(Reseeds(Scripted()), 2, "carry"), 3) == [6, 15, 15]


@pytest.mark.parametrize(
    ("make", "seeds"),
    [
        (lambda: TaskSwitch(gym.make("CartPole-v1"), SIGNS, at=[600], clock="total"), range(200)),
        (lambda: TaskSwitch(reward_change(horizon=10), SWAP, at=[25], clock="total"), range(200)),
        (lambda: TaskSwitch(Reseeds(reward_change(horizon=10)), SWAP, at=[25], clock="total"), [0]),
    ],
)
def test_a_total_clock_that_every_reset_restarts_is_refused(make, seeds):
    with pytest.raises(InputError, match="Seed only the first reset"):
        returns(make(), 200, seeds)


def test_a_vector_clock_that_every_reset_restarts_is_refused():
    envs = wrappers.vector.TaskSwitch(
        gym.make_vec("TwoTaskOnline-v0", 2, horizon=10), [{}, {}], [25], "total"
    )
    with pytest.raises(InputError, match="Seed only the first reset"):
        [(envs.reset(seed=seed), [envs.step([0, 0]) for _ in range(10)]) for seed in range(4)]


@pytest.mark.parametrize(
    "use",
    [
        lambda: TaskSwitch(reward_change(max_episode_steps=50), SWAP, at=100),
        lambda: returns(standard.TimeLimit(TaskSwitch(reward_change(), SWAP, at=100), 50), 4),
        lambda: returns(TaskSwitch(GivesUp(Scripted()), SIGNS, at=4), 4),
        lambda: wrappers.vector.TaskSwitch(
            gym.make_vec("TwoTaskOnline-v0", 2, max_episode_steps=50), [{}, {}], 100
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:TaskSwitch counts steps")
def test_a_switch_beyond_the_time_limit_is_refused(use):
    with pytest.raises(InputError, match='clock="total"'):
        use()


def test_short_seeded_runs_before_a_switch_stay_legal():
    env = TaskSwitch(Scripted(), SIGNS, at=[12], clock="total")
    assert [returns(env, 2) for _ in range(9)] == [[15, 15]] * 9
    assert returns(env, 4) == [15, 15, 3 - 12, -15]


@pytest.mark.parametrize(
    "wrap", [lambda env: DelayedReward(env, 2, "carry"), lambda env: TaskSwitch(env, SWAP, 3)]
)
def test_reset_steps_inside_our_wrappers_are_skipped(wrap):
    def make():
        return Scripted(lambda step, reward: {"outcome": [reward, 1]})

    automatic, by_hand = RecordLog(wrap(standard.Autoreset(make()))), RecordLog(wrap(make()))
    automatic.reset(seed=0)
    assert sum(automatic.step(0)[1] for _ in range(18)) == sum(returns(by_hand, 3))
    assert automatic.log == by_hand.log


def test_a_reset_by_hand_under_autoreset_loses_no_step():
    env = RecordLog(standard.Autoreset(Scripted(reward=lambda step, action: 0.0)))
    returns(env, 3)
    assert len(env.log) == 15


@pytest.mark.parametrize("inner", [reward_change, lambda: DelayedReward(gym.make("CartPole-v1"), 2)])
@pytest.mark.parametrize("outer", [RecordLog, lambda env: DelayedReward(env, 1)])
def test_a_users_own_frame_skip_is_refused_where_it_loses_outcomes(outer, inner):
    with pytest.raises(InputError, match="several steps for one"):
        roll(outer(Skip(inner())), 1, seed=0)


def test_a_frame_skip_is_refused_in_a_vector_and_in_an_experiment():
    envs = wrappers.vector.RecordLog(SyncVectorEnv([lambda: Skip(reward_change())]))
    envs.reset(seed=0)
    with pytest.raises(InputError, match="several steps for one"):
        envs.step([0])
    with pytest.raises(InputError, match="several steps for one"):
        seqtask_lab.run({"env": Skip(reward_change()), "agents": [{"kind": "ucb"}], "checkpoints": [9]})


def test_a_frame_skip_with_nothing_to_lose_is_recorded():
    env = RecordLog(DelayedReward(Skip(Scripted(length=6)), 1))
    assert returns(env, 1) == [env.log.outcomes.sum()] == [21]


class Flips(gym.Wrapper):
    def step(self, action):
        return self.env.step(1 - action)


def test_a_wrapper_that_renames_actions_in_secret_is_refused():
    env = Flips(gym.make("DelayedBandit-v0", delay=0))
    with pytest.raises(InputError, match=r"gymnasium\.ActionWrapper"):
        play(env, agents.UCB(env, seed=0), 200)


def test_an_extra_act_is_harmless_where_info_names_the_step():
    env = gym.make("TwoTaskOnline-v0", means=[[1, 0], [0, 1]])
    agent = agents.UCB(env, seed=0)
    seen = env.reset(seed=0)[0]
    for _ in range(100):
        agent.act(1 - seen)
        seen, *rest = env.step(agent.act(seen))
        agent.observe(seen, *rest)
    assert env.unwrapped.regret(agent) == 0


def doubled(env):
    return standard.TransformReward(env, lambda reward: 2 * reward)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: agents.RestartingST2C(doubled(gym.make("StructuredBandit-v0"))), "changes its rewards"),
        (lambda: agents.ThompsonSampling(doubled(reward_change(noise="gaussian"))), "the right sigma"),
        (
            lambda: agents.TwoPhaseAgent(agents.UCB(env := doubled(reward_change())), agents.IPWLearner(env)),
            "unwrapped",
        ),
        (
            lambda: agents.IPWLearner(doubled(reward_change())).fit(Log([0], [0], [[1, 0]], [[1, 1]])),
            "unwrapped",
        ),
        (
            lambda: agents.ST2C(Task(2, 2), models=[[[0.1, 0.9]] * 2, [[0.9, 0.1]] * 2]),
            "how often each context",
        ),
        (lambda: RecordLog(standard.NormalizeObservation(gym.make("FeatureBandit-v0"))), "hides columns"),
        (lambda: gym.make("DelayedBandit-v0", sigma=0.1), 'add noise="gaussian"'),
    ],
)
def test_what_would_be_learnt_wrongly_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_learner_for_the_envs_own_reward_works_under_a_reward_wrapper():
    env = doubled(gym.make("TwoTaskOnline-v0", means=[[[1, 0], [0, 1]]]))
    agent = agents.TwoPhaseAgent(agents.Uniform(env, seed=0), agents.SampleMeanLearner(env.unwrapped))
    play(env, agent, 200)
    assert env.unwrapped.simple_regret(agent) == 0


def test_a_loop_that_always_cuts_episodes_outside_a_flush_is_refused():
    env = DelayedReward(Scripted(), 2)
    for length in (1, 2, 3, 4) * 3:  # as an evaluation on many envs abandons its spare episodes
        env.reset()
        roll(env, length)
    with pytest.raises(InputError, match="reset before the delay saw them end"):
        [(env.reset(), roll(env, 3)) for _ in range(6)]


def test_a_time_limit_outside_a_frame_skip_flushes_in_its_own_last_step():
    env = standard.TimeLimit(Skip(DelayedReward(gym.make("MountainCar-v0"), 3)), 6)
    env.reset(seed=0)
    assert [env.step(0)[1] for _ in range(6)] == [0, -1, -2, -2, -2, -5]


def test_a_multiple_of_the_reward_is_hidden_and_a_coincidence_is_not():
    def info(step, reward):
        return {"position": step - 1, "profit": 3 * reward}

    env = DelayedReward(Scripted(info, reward=lambda step, action: [0.0, 1.0, 0.0, 0.0, 5.0][step - 1]), 2)
    env.reset(seed=0)
    assert [set(env.step(0)[4]) - {"arrivals"} for _ in range(5)][1:] == [set()] + [{"position"}] * 3


def test_a_switch_keeps_the_envs_own_action_masks():
    env = Scripted()
    env.action_space, env.action_masks = spaces.Discrete(3), lambda: [False, True, True]
    env = TaskSwitch(env, [{"actions": [0, 1]}])
    env.reset(seed=0)
    assert env.action_masks().tolist() == [False, True, False]


class Shield(gym.Wrapper):
    def step(self, action):
        return self.env.step(0 if action == 1 else action)


def test_an_agent_learns_past_an_action_that_is_always_overridden():
    env = Shield(gym.make("DelayedBandit-v0", means=[0.1, 0.1, 0.9], delay=0, horizon=1000))
    assert sum(reward for _, _, reward, _ in play(env, agents.UCB(env, seed=0), 1000)) > 750


def test_an_action_on_an_episodes_last_observation_may_be_dropped():
    env = Scripted(reward=lambda step, action: float(action))
    agent = agents.EpsilonGreedy(env, 0.5, seed=0)
    for _ in range(20):
        play(env, agent, 5)
        agent.act(0)
    assert agent.probabilities(0).tolist() == [0.25, 0.75]


def test_the_log_has_an_action_as_it_was_given():
    def double(action):
        action *= 2
        return action

    env = RecordLog(standard.TransformAction(gym.make("Pendulum-v1"), double, None))
    env.reset(seed=0)
    env.step(np.array([0.5], np.float32))
    assert env.log.actions.tolist() == [[0.5]]
