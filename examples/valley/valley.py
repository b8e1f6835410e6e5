"""The outcomes and a metric for trade-off.toml and controls.toml, on MountainCarContinuous-v0."""

BOTTOM = -0.25  # the valley's lowest point, once positions are scaled to run from −1 to 1


def outcomes(observation, action, next_observation, reward):
    """Return the env's own reward, −1 while the car is in the valley, and −1 while it is near the very bottom."""
    distance = abs(next_observation[0] - BOTTOM)
    return reward, -float(distance < 0.4), -float(distance < 0.1)


def steps_outside(log):
    """Return how many of the log's steps were outside the valley."""
    return (log.outcomes[:, 1] == 0).sum()
