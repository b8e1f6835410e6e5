"""Each of our wrappers, inside and outside each of Gymnasium's.

Ours are set so that they change no episode's return. So the returns must be those of Gymnasium's wrapper alone, and a
log must hold what a plain recording in its place does; or else the pairing is one of those listed as refused.
"""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium import wrappers as standard
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate
from gymnasium.wrappers import vector as batch

import wrappers
import wrappers.vector
from seqtask_envs import InputError
from tests.helpers import GEOMETRIC

EPISODES = 4


class Walk(gym.Env):
    """Its rewards depend on the actions and on chance, and its episodes end in both ways. It has several forms."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, form):
        self.form = form
        box = spaces.Box(-20, 20, (2,))
        self.observation_space = {
            "image": spaces.Box(0, 255, (8, 8, 3), np.uint8),
            "dict": spaces.Dict(a=box, b=box),
        }.get(form, box)
        self.action_space = spaces.Box(0, 1, (1,)) if form == "push" else spaces.Discrete(2)

    def seen(self):
        row = np.array([self.place, self.steps], np.float32)
        return {"image": self.render(), "dict": {"a": row, "b": -row}}.get(self.form, row)

    def render(self):
        return np.full((8, 8, 3), 9 * self.steps, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return self.seen(), {}

    def step(self, action):
        self.steps += 1
        self.place += float(np.ravel(action)[0])
        return self.seen(), self.place + self.np_random.random(), self.place > 5, self.steps == 12, {}


def make(form):
    if form == "ours":
        return gym.make(
            "FeatureBandit-v0", tasks=[{}, {}], horizon=8, deploy_horizon=4, render_mode="rgb_array"
        )
    return standard.TimeLimit(Walk(form), 12)


BOTH = ("row", "ours")
# The forms of env that each applies to, and its arguments
SINGLE = {
    "AddRenderObservation": (["row"], ()),
    "AddWhiteNoise": (BOTH, (0.1,)),
    "Autoreset": (BOTH, ()),
    "ClipAction": (["push"], ()),
    "ClipReward": (BOTH, (0, 0.7)),
    "DelayObservation": (BOTH, (1,)),
    "DiscretizeAction": (["push"], (3,)),
    "DiscretizeObservation": (["row"], (4,)),
    "DtypeObservation": (BOTH, (np.float64,)),
    "FilterObservation": (["dict"], (["a"],)),
    "FlattenObservation": (["dict", "ours"], ()),
    "FrameStackObservation": (BOTH, (2,)),
    "GrayscaleObservation": (["image"], ()),
    "MaxAndSkipObservation": (BOTH, (2,)),
    "NormalizeObservation": (BOTH, ()),
    "NormalizeReward": (BOTH, ()),
    "ObstructView": (BOTH, (0.1, 1)),
    "OrderEnforcing": (BOTH, ()),
    "PassiveEnvChecker": (BOTH, ()),
    "RecordEpisodeStatistics": (BOTH, ()),
    "RenderCollection": (BOTH, ()),
    "RepeatAction": (BOTH, (2,)),
    "RescaleAction": (["push"], (-1, 1)),
    "RescaleObservation": (BOTH, (0, 1)),
    "ReshapeObservation": (["row"], ((2, 1),)),
    "StickyAction": (BOTH, (0.3,)),
    "TimeAwareObservation": (["row"], ()),
    "TimeLimit": (BOTH, (7,)),
    "TransformAction": (BOTH, (lambda action: 1 - action % 2, None)),
    "TransformObservation": (BOTH, (np.negative, None)),
    "TransformReward": (BOTH, (lambda reward: 2 * reward,)),
}
VECTOR = {
    name: SINGLE[name]
    for name in SINGLE.keys() & set(batch.__all__) - {"TransformAction", "TransformObservation"}
} | {
    "DictInfoToList": (BOTH, ()),
    "TransformAction": (BOTH, (lambda actions: 1 - actions % 2,)),
    "TransformObservation": (BOTH, (np.negative,)),
}
# These need a screen, a video encoder, OpenCV, Atari or another array library, or are only base classes.
NOT_TRIED = {
    "vector",
    "AtariPreprocessing",
    "HumanRendering",
    "RecordVideo",
    "ResizeObservation",
    "ArrayConversion",
}
NOT_TRIED |= {"JaxToNumpy", "JaxToTorch", "NumpyToTorch"}
NOT_TRIED |= {f"VectorizeTransform{part}" for part in ("Action", "Observation", "Reward")}
# These weigh a reward by its size or its time, so outside a delay they rightly give other returns.
NOT_ADDITIVE = ("ClipReward", "NormalizeReward")
SUMMING = ("BaggedReward", "DelayInEpisodes")
REPEATERS = ("RepeatAction", "MaxAndSkipObservation")


def ours(module):
    return {
        "TaskSwitch": lambda env: module.TaskSwitch(env, [{}, {}], at=3),
        "DelayedReward": lambda env: module.DelayedReward(env, GEOMETRIC),
        "ContaminatedDelay": lambda env: module.ContaminatedDelay(module.DelayedReward(env, 2), 0.3, 9),
        "BaggedReward": lambda env: module.BaggedReward(env, 3),
        "DelayInEpisodes": lambda env: module.DelayedReward(env, 0, unit="episode"),
        "RecordLog": module.RecordLog,
    }


def actions_for(space):
    space = copy.deepcopy(space)
    space.seed(0)
    while True:
        yield np.clip(space.sample(), 0, 1) if isinstance(space, spaces.Box) else space.sample()


def flat(space, observation):
    return np.ravel(spaces.flatten(space, observation) if space.shape is None else observation).tolist()


class Plain(gym.Wrapper):
    """Records each step as a user would."""

    def reset(self, **keywords):
        self.rows = getattr(self, "rows", [])
        self.seen, info = self.env.reset(**keywords)
        self.seen, self.ended = copy.deepcopy(self.seen), False
        return self.seen, info

    def step(self, action):
        following, reward, terminated, truncated, info = self.env.step(action)
        if not self.ended:
            seen = [flat(self.observation_space, each) for each in (self.seen, following)]
            self.rows.append((*seen, np.ravel(action).tolist(), reward, terminated, truncated))
        self.seen, self.ended = copy.deepcopy(following), terminated or truncated
        return following, reward, terminated, truncated, info


def rows_of(log):
    tables = [
        each.reshape(len(log), -1).tolist() for each in (log.observations, log.next_observations, log.actions)
    ]
    return list(zip(*tables, log.rewards, log.terminated, log.truncated, strict=True))


def assert_same_rows(log, rows, name):
    for logged, plain in zip(rows_of(log), rows, strict=True):
        assert np.hstack(logged[:2] + logged[3:]) == pytest.approx(np.hstack(plain[:2] + plain[3:]), rel=1e-6)
        assert logged[2] == plain[2] or name == "StickyAction"  # the log has the action that stuck


def returns(env, resets_itself):
    env.reset(seed=0)
    totals = [0.0]
    for action in actions_for(env.action_space):
        _, reward, terminated, truncated, _ = env.step(action)
        totals[-1] += reward
        if terminated or truncated:
            if len(totals) == EPISODES:
                return totals
            totals.append(0.0)
            if not resets_itself:
                env.reset()


def test_every_wrapper_of_gymnasiums_is_accounted_for():
    assert set(standard.__all__) - NOT_TRIED <= set(SINGLE)
    assert set(batch.__all__) - NOT_TRIED <= set(VECTOR)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in SINGLE if hasattr(standard, name)])
@pytest.mark.parametrize("own", ours(wrappers))
@pytest.mark.parametrize("ours_outside", [False, True])
def test_single_wrappers(name, own, ours_outside):
    forms, arguments = SINGLE[name]

    def theirs(env):
        return getattr(standard, name)(env, *arguments)

    def stack(wrap, form):
        env = make(form)
        return (mine := wrap(theirs(env)), mine) if ours_outside else (theirs(mine := wrap(env)), mine)

    for form in forms:
        wrap = ours(wrappers)[own]
        if name in REPEATERS and ours_outside and form == "ours" and own != "TaskSwitch":
            with pytest.raises(InputError, match=f"{name} takes several steps for one"):
                stack(wrap, form)
            continue
        env, mine = stack(wrap, form)
        reference, plain = stack(Plain, form)
        found, expected = (returns(each, name == "Autoreset") for each in (env, reference))
        if name in NOT_ADDITIVE and not ours_outside and own in SUMMING:
            assert (mine.pending, mine.lost) == (0, 0)
            assert EPISODES <= mine.delivered < len(plain.rows)
        elif name in NOT_ADDITIVE and not ours_outside and "Delay" in own:
            assert mine.get_wrapper_attr("delivered") == len(plain.rows)
        else:
            assert found == pytest.approx(expected)
        if own == "RecordLog":
            assert_same_rows(mine.log, plain.rows, name)


class PlainVector(gym.vector.VectorWrapper):
    """Records the first env's steps as a user would."""

    def first(self, observations):
        return flat(self.single_observation_space, next(iterate(self.observation_space, observations)))

    def reset(self, **keywords):
        observations, info = self.env.reset(**keywords)
        self.rows, self.seen, self.idle = [], self.first(observations), False
        return observations, info

    def step(self, actions):
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        following = self.first(observations)
        ended = terminated[0] or truncated[0]
        same_step = self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
        if not self.idle:
            last = (
                flat(self.single_observation_space, info["final_obs"][0])
                if ended and same_step
                else following
            )
            self.rows.append(
                (self.seen, last, np.ravel(actions[0]).tolist(), rewards[0], terminated[0], truncated[0])
            )
        self.seen, self.idle = following, ended and not same_step
        return observations, rewards, terminated, truncated, info


def vector_returns(envs):
    envs.reset(seed=0)
    running, totals = np.zeros(envs.num_envs), []
    for actions in actions_for(envs.action_space):
        _, rewards, terminated, truncated, _ = envs.step(actions)
        running += rewards
        totals += running[terminated | truncated].tolist()
        running[terminated | truncated] = 0
        if len(totals) >= 2 * EPISODES:
            return totals


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(VECTOR))
@pytest.mark.parametrize("own", ours(wrappers.vector))
@pytest.mark.parametrize("ours_outside", [False, True])
def test_vector_wrappers(name, own, ours_outside):
    forms, arguments = VECTOR[name]

    def stack(wrap, form, mode):
        if form == "ours":
            envs = gym.make_vec(
                "FeatureBandit-v0", 2, tasks=[{}, {}], horizon=8, deploy_horizon=4, autoreset_mode=mode
            )
        else:
            envs = gym.vector.SyncVectorEnv([lambda: make(form)] * 2, autoreset_mode=mode)
        theirs = getattr(batch, name)
        return (
            (mine := wrap(theirs(envs, *arguments)), mine)
            if ours_outside
            else (theirs(mine := wrap(envs), *arguments), mine)
        )

    modes = [AutoresetMode.NEXT_STEP] + [AutoresetMode.SAME_STEP] * ("Observation" not in name)
    for form, mode in ((form, mode) for form in forms for mode in modes):
        wrap = ours(wrappers.vector)[own]
        refusal = "DictInfoToList changes the form" if name == "DictInfoToList" and ours_outside else None
        if refusal or (own == "TaskSwitch" and form != "ours"):
            with pytest.raises(InputError, match=refusal or "needs a native seqtask vector env"):
                stack(wrap, form, mode)
            continue
        envs, mine = stack(wrap, form, mode)
        reference, plain = stack(
            gym.vector.VectorWrapper if name == "DictInfoToList" else PlainVector, form, mode
        )
        found, expected = vector_returns(envs), vector_returns(reference)
        if name in NOT_ADDITIVE and not ours_outside and ("Delay" in own or own in SUMMING):
            assert (len(found), mine.env.lost if own == "ContaminatedDelay" else mine.lost) == (
                len(expected),
                0,
            )
        else:
            assert found == pytest.approx(expected)
        if own == "RecordLog" and name != "DictInfoToList":
            assert_same_rows(mine.logs[0], plain.rows, name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ours_outside", [False, True])
@pytest.mark.parametrize(
    ("module", "name"),
    [(wrappers, name) for name in SINGLE if hasattr(standard, name) and "ours" in SINGLE[name][0]]
    + [
        (wrappers.vector, name)
        for name in sorted(VECTOR)
        if "ours" in VECTOR[name][0] and name != "DictInfoToList"
    ],
)
def test_a_shift_of_the_means(module, name, ours_outside):
    """It takes only our bandits with finite contexts. A shift from the first round is another table of means."""
    single = module is wrappers
    if name in ("NormalizeObservation", "RescaleObservation", "MaxAndSkipObservation", "DtypeObservation"):
        lift = standard.FlattenObservation if single else batch.FlattenObservation
    else:
        lift = None

    def run(means, shift):
        keywords = {"means": means, "horizon": 12, "noise": "gaussian", "render_mode": "rgb_array"}
        env = (
            gym.make("TwoTaskOnline-v0", **keywords)
            if single
            else gym.make_vec("TwoTaskOnline-v0", 2, **keywords)
        )
        env = module.ShiftMeans(env, 1, shift, at=0) if not ours_outside else env
        env = getattr(standard if single else batch, name)(
            lift(env) if lift else env, *(SINGLE if single else VECTOR)[name][1]
        )
        env = module.ShiftMeans(env, 1, shift, at=0) if ours_outside else env
        return returns(env, name == "Autoreset") if single else vector_returns(env)

    assert run([[0.5, 0.25]] * 2, [[0.25, 0.5]] * 2) == pytest.approx(run([[0.75, 0.75]] * 2, [[0, 0]] * 2))
