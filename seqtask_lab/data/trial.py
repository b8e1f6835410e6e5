"""A simulated trial log to try things on. No real person is in it."""

from pathlib import Path

import pandas as pd

PATH = Path(__file__).with_name("simulated_trial.csv")


def simulated_trial() -> pd.DataFrame:
    """2,000 simulated participants of an adaptive trial of reminders. `examples/simulate_trial.py` made it."""
    return pd.read_csv(PATH)
