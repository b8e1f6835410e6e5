"""The named checks that a log must pass before `learn`, `evaluate`, `plan` or `lags` gives a verdict on it."""
