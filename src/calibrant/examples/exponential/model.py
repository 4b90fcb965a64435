"""An exponential, fitted to synthetic data from a curve that is not one."""

import numpy as np


def exponential(x, scale, rate):
    """The simulator. Your own function goes here."""
    return scale * np.exp(rate * x) - 2


def truth(x):
    return np.tanh(3 * (x - 0.3))


def measure(count):
    """The first `count` of one series of noisy measurements. measurements.csv holds 50."""
    x = np.random.default_rng(0).uniform(-1, 1, count).round(4)
    return {"x": x, "y": np.random.default_rng(1).normal(truth(x), 0.1).round(4)}
