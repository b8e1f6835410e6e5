import copy

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
from gymnasium import spaces
from scipy import stats
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

import seqtask_lab
from agents import UCB, MixedExploration, Uniform
from agents.sb3 import RelabelCallback, SB3Agent, configuration
from seqtask_envs import InputError
from seqtask_envs.engine.streams import replicate_seeds
from wrappers import BaggedReward, DelayedReward, InferredReward, Outcomes, TaskSwitch

BOX = spaces.Box(np.array([-1, 2], np.float32), np.array([3, 4], np.float32))


class Strict(gym.Env):
    """Gives random observations, checks each action, and pays its sum."""

    def __init__(self, observations=BOX, actions=BOX):
        self.observation_space, self.action_space = copy.deepcopy(observations), copy.deepcopy(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        reward = float(
            spaces.flatten(self.action_space, action) @ np.arange(1, spaces.flatdim(self.action_space) + 1)
        )
        return self.observation_space.sample(), reward, self.np_random.random() < 0.1, self.steps == 7, {}


def play(env, agent, steps):
    observation, actions, ends = env.reset(seed=0)[0], [], []
    for _ in range(steps):
        actions.append(agent.act(observation))
        observation, *rest = env.step(actions[-1])
        agent.observe(observation, *rest)
        ends.append(rest[1] or rest[2])
        if ends[-1]:
            observation = env.reset()[0]
    return np.array(actions), np.array(ends)


def run(env, agent, steps=24, **more):
    return seqtask_lab.run({"env": env, "agents": [agent], "checkpoints": [steps], "replicates": 1} | more)


NET = {"policy_kwargs": {"net_arch": [8]}, "batch_size": 8}
OFF = NET | {"learning_starts": 10, "buffer_size": 100, "train_freq": 4}
ON = NET | {"n_steps": 16}


@pytest.fixture
def models(monkeypatch):
    """The models that experiments build, in order."""
    built = []
    new_model = configuration.new_model
    monkeypatch.setattr(
        configuration, "new_model", lambda *given: built.append(new_model(*given)) or built[-1]
    )
    return built


def falling(remaining):
    return 0.01 * remaining


@pytest.mark.parametrize(
    ("name", "actions", "settings"),
    [
        ("SAC", BOX, OFF | {"learning_rate": falling}),
        ("SAC", BOX, OFF | {"use_sde": True, "sde_sample_freq": 3}),
        ("TD3", BOX, OFF | {"action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2))}),
        ("DDPG", BOX, OFF | {"train_freq": 2, "gradient_steps": -1}),
        ("TQC", BOX, OFF),
        ("CrossQ", BOX, OFF),
        ("PPO", BOX, ON | {"n_epochs": 2, "learning_rate": falling}),
        ("PPO", BOX, ON | {"n_epochs": 2, "use_sde": True, "sde_sample_freq": 3}),
        ("PPO", spaces.MultiDiscrete([2, 3]), ON | {"n_epochs": 2}),
        ("A2C", spaces.MultiBinary(3), {"n_steps": 8}),
        ("TRPO", BOX, ON),
    ],
)
def test_an_experiment_trains_the_very_model_that_learn_does(name, actions, settings, models):
    agent = {"kind": "sb3", "algorithm": name, "settings": settings}
    run(Strict(actions=actions), agent, checkpoints=[13, 48], evaluation_episodes=1)
    algorithm = getattr(sb3, name, None) or getattr(sb3_contrib, name)
    seed = int(replicate_seeds(0, 0, 1)[0])
    model = algorithm("MlpPolicy", Strict(actions=actions), seed=seed, **copy.deepcopy(settings))
    before = model.policy.parameters_to_vector()
    after = model.learn(48).policy.parameters_to_vector()
    assert np.abs(after - before).max() > 1e-4
    np.testing.assert_allclose(models[-1].policy.parameters_to_vector(), after, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Discrete(3, start=-1), spaces.Discrete(3, start=5)),
        (spaces.Dict(a=BOX, b=spaces.Discrete(2)), spaces.MultiDiscrete([[2, 3]], start=[[1, -4]])),
        (spaces.Tuple([BOX, spaces.Discrete(2)]), spaces.MultiBinary([2, 2])),
        (spaces.Dict(a=spaces.Dict(b=BOX), c=spaces.Sequence(BOX)), spaces.Box(0, 1, (2, 2), np.float64)),
    ],
)
def test_any_spaces_are_played_logged_and_evaluated(observations, actions):
    def rows(log):
        return len(log.observations) + len(log.actions)

    agent = {"kind": "mixed", "alpha": 0.5, "base": {"kind": "sb3", "settings": ON | {"n_epochs": 1}}}
    result = run(Strict(observations, actions), agent, metrics=[rows], evaluation_episodes=1)
    values = result.summary.set_index("metric")["mean"]
    assert values.notna().all()
    assert (values["rows"], len(values)) == (48, 4)
    assert len(result.warnings) == ("c" in getattr(observations, "keys", tuple)())


def test_uniform_fills_a_box_and_leaves_the_envs_space_alone():
    env = Strict(spaces.Discrete(1), spaces.Box(BOX.low, BOX.high, seed=1))
    actions = play(env, Uniform(env, seed=0), 500)[0]
    assert stats.kstest(((actions - BOX.low) / (BOX.high - BOX.low)).ravel(), "uniform").pvalue > 1e-3
    assert np.array_equal(actions[:9], play(env, Uniform(env, seed=0), 9)[0])
    assert np.array_equal(env.action_space.sample(), spaces.Box(BOX.low, BOX.high, seed=1).sample())


class Corner:
    def act(self, observation):
        return BOX.low

    def observe(self, *step):
        pass


@pytest.mark.parametrize("per", ["step", "episode"])
def test_mixing_explores_in_a_share_of_the_turns(per):
    env = Strict(spaces.Discrete(1))
    actions, ends = play(env, MixedExploration(Corner(), 0.3, seed=0, per=per, env=env), 1500)
    explored = (actions != BOX.low).any(axis=1)
    turns = explored if per == "step" else explored[ends]
    assert turns.mean() == pytest.approx(0.3, abs=4 * (0.21 / turns.size) ** 0.5)
    assert (np.diff(explored) & ~ends[:-1]).any() == (per == "step")


@pytest.mark.parametrize("per", ["step", "episode"])
def test_an_off_policy_base_stores_the_actions_that_were_played(per):
    model = sb3.SAC("MlpPolicy", env := Strict(), seed=0, **copy.deepcopy(OFF) | {"learning_starts": 99})
    actions = play(env, MixedExploration(SB3Agent(model, learn=True), 0.5, seed=0, per=per), 60)[0]
    stored = model.policy.unscale_action(model.replay_buffer.actions[: model.replay_buffer.pos, 0])
    np.testing.assert_allclose(stored, actions, atol=1e-5)


def test_a_saved_model_draws_afresh_in_each_replicate(tmp_path):
    agent = {"kind": "sb3", "algorithm": "SAC", "path": str(tmp_path / "sac.zip")}

    def first_action(log):
        return log.actions[0, 0]

    env = Strict(spaces.Box(0, 1e-9, (2,)))
    sb3.SAC("MlpPolicy", env, seed=0, **copy.deepcopy(OFF)).save(tmp_path / "sac.zip")
    for deterministic in (False, True):
        result = run(env, agent | {"deterministic": deterministic}, 1, replicates=3, metrics=[first_action])
        assert (result.summary["se"].iloc[-1] < 1e-6) == deterministic


def test_a_task_with_box_actions_states_its_delay_and_its_space():
    env = Outcomes(Strict(), lambda observation, action, following, reward: action)
    env = DelayedReward(TaskSwitch(env, [{"reward": [1, 0]}, {"reward": [0, 1]}], 4, clock="total"), 2)
    agent = MixedExploration(Uniform(env), 0.5)
    play(env, agent, 5)
    assert (agent.task.action_space, agent.task.feedback, agent.task.reward.tolist()) == (
        BOX,
        "anonymous",
        [0, 1],
    )
    with pytest.raises(InputError, match="must be Discrete from 0"):
        UCB(env)


@pytest.mark.parametrize(
    ("actions", "agent", "message"),
    [
        (BOX, {"kind": "ucb"}, "must be Discrete from 0"),
        (BOX, {"kind": "count_floor", "floor": 1, "base": {"kind": "uniform"}}, "must be Discrete from 0"),
        (BOX, {"kind": "uniform", "offline": "ridge"}, "must be Discrete from 0"),
        (spaces.Box(0, np.inf), {"kind": "uniform"}, "no uniform distribution"),
        (BOX, {"kind": "sb3", "algorithm": "DQN"}, "DQN cannot be built for this env"),
        (spaces.Discrete(2), {"kind": "sb3", "algorithm": "SAC"}, "SAC cannot be built for this env"),
        (spaces.Dict(a=BOX), {"kind": "sb3"}, "cannot play the actions"),
        (BOX, {"kind": "sb3", "algorithm": "ARS"}, "population"),
        (BOX, {"kind": "sb3", "algorithm": "MaskablePPO"}, "masks"),
        (BOX, {"kind": "sb3", "algorithm": "RecurrentPPO"}, "give the saved model as path"),
        (BOX, {"kind": "sb3", "algorithm": "TD3", "settings": {"action_noise": {"kind": "normal"}}}, "sigma"),
    ],
)
def test_an_agent_that_cannot_play_is_refused(actions, agent, message):
    with pytest.raises(InputError, match=message):
        run(Strict(actions=actions), agent)


def switching():
    env = Outcomes(Strict(), lambda observation, action, following, reward: action)
    return TaskSwitch(env, [{"reward": [1, 0]}, {"reward": [0, 1]}], 22, clock="total")


@pytest.mark.parametrize(
    ("make", "steps", "every"),
    [(switching, 48, 4), (lambda: InferredReward(BaggedReward(Strict())), 1000, 100)],
)
def test_an_experiment_relabels_as_the_callback_does(make, steps, every, models):
    settings = OFF | {"buffer_size": 1000, "train_freq": every}
    agent = {"kind": "sb3", "algorithm": "SAC", "settings": settings}
    result = run(make(), agent, steps, evaluation_episodes=1)
    relabelled = models[-1]
    run(make(), agent | {"relabel": False}, steps)
    model = sb3.SAC("MlpPolicy", make(), seed=int(replicate_seeds(0, 0, 1)[0]), **copy.deepcopy(settings))
    rewards = model.learn(steps, RelabelCallback()).replay_buffer.rewards
    np.testing.assert_allclose(relabelled.replay_buffer.rewards, rewards, atol=1e-4)
    np.testing.assert_allclose(
        relabelled.policy.parameters_to_vector(), model.policy.parameters_to_vector(), atol=1e-5
    )
    assert np.abs(models[-1].replay_buffer.rewards - rewards).max() > 1
    assert result.summary["mean"].notna().all()


def test_rewards_that_cannot_be_relabelled_raise_once_they_are_stale():
    env = gym.wrappers.TransformReward(switching(), lambda reward: reward / 2)
    agent = {"kind": "sb3", "algorithm": "SAC", "settings": OFF | {"learning_starts": 99}}
    assert len(run(env, agent, 22).summary) == len(run(env, agent | {"relabel": False}, 23).summary) == 2
    with pytest.raises(InputError, match="relabel = false"):
        run(env, agent, 23)
