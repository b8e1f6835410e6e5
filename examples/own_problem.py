"""Your own problem: two kinds of patient, three treatments, and side effects that start to count later."""

import seqtask_lab

env = {
    "id": "TwoTaskBandit-v0",
    "means": [  # [context][action][response, side effect]
        [[0.70, 0.50], [0.45, 0.20], [0.30, 0.10]],
        [[0.65, 0.30], [0.40, 0.10], [0.45, 0.05]],
    ],
    "context_weights": [0.7, 0.3],
    "tasks": [
        {"reward": [1, 0], "policy_class": "context_free"},
        {"reward": [1, -1], "policy_class": "full"},
    ],
    "horizon": 5000,
    "deploy_horizon": 100_000,
}
experiment = {
    "env": env,
    "agents": [{"kind": "mixed"}],
    "sweep": {"agents.0.alpha": [0, 0.1, 0.3, 1]},
    "replicates": 500,
}
summary = seqtask_lab.run(experiment).summary
print(
    summary.query("step == 5000").pivot(index="agents.0.alpha", columns="metric", values="mean").to_string()
)
