import contextlib
import time

import gymnasium as gym
import numpy as np
import pytest
import threadpoolctl
import torch

import seqtask_lab
from seqtask_lab.experiments.runner import execute

SETTINGS = {"policy_kwargs": {"net_arch": [8]}, "batch_size": 8, "learning_starts": 20, "train_freq": 8}
SAC = {
    "env": {"id": "Pendulum-v1", "max_episode_steps": 10},
    "agents": [{"kind": "sb3", "algorithm": "SAC", "settings": SETTINGS}],
    "checkpoints": [40],
    "replicates": 3,
    "evaluation_episodes": 1,
}


def watching(tick, totals):
    @contextlib.contextmanager
    def watch(steps, reused):
        totals.append((steps, reused))
        yield tick

    return watch


def test_an_interrupted_run_keeps_each_finished_replicate(tmp_path):
    def interrupt(steps):
        done.append(steps)
        if sum(done) > 40:
            raise KeyboardInterrupt

    done, totals = [], []
    with pytest.raises(KeyboardInterrupt):
        execute(SAC, None, tmp_path, None, False, watching(interrupt, totals), draw=False)
    resumed = execute(SAC, None, tmp_path, None, False, watching(done.append, totals), draw=False)
    assert totals == [(120, 0), (80, 40)]
    assert resumed.summary.equals(seqtask_lab.run(SAC).summary)


def threads(log):
    return max(torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))


def test_python_work_has_one_thread_unless_the_user_sets_more(monkeypatch):
    experiment = SAC | {"agents": [{"kind": "uniform"}], "metrics": [threads]}
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
        assert seqtask_lab.run(experiment).summary["mean"].iloc[-1] == 1
        monkeypatch.setenv("OMP_NUM_THREADS", "2")
        assert seqtask_lab.run(experiment).summary["mean"].iloc[-1] == 2
    finally:
        torch.set_num_threads(before)


@pytest.mark.long
def test_workers_give_the_same_numbers_on_one_thread_each(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    experiment = SAC | {"metrics": [threads]}
    summary = seqtask_lab.run(experiment, workers=2).summary
    assert summary.equals(seqtask_lab.run(experiment).summary)
    assert summary["mean"].iloc[-1] == 1


@pytest.mark.long
def test_a_worker_reports_progress_before_its_replicate_ends(tmp_path):
    class Waiting(gym.Wrapper):
        """It goes past step 300 only once the calling process has heard of some progress."""

        steps = 0

        def step(self, action):
            self.steps += 1
            deadline = time.monotonic() + 60
            while self.steps == 300 and not (tmp_path / "heard").exists():
                assert time.monotonic() < deadline
                time.sleep(0.05)
            return self.env.step(action)

    def tick(steps):
        done.append(steps)
        if steps:
            (tmp_path / "heard").touch()

    done = []
    experiment = SAC | {
        "agents": [{"kind": "uniform"}],
        "wrappers": [{"kind": Waiting}],
        "checkpoints": [400],
    }
    execute(experiment | {"replicates": 1}, 2, None, None, False, watching(tick, []), draw=False)
    assert np.sum(done) == 400
