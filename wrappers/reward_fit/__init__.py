"""The method behind `InferredReward`: estimating each step's reward from late, anonymous sums. Start at `fit.py`."""
