"""A quadratic, fitted to synthetic data from a curve that is nearly one."""

import numpy as np


def quadratic(x, a, b, c):
    """The simulator. Your own function goes here."""
    return a + b * x + c * x**2


def truth(x):
    return 6 + x**2 - 0.5 * (x + 1) ** 3.5


def measure(count):
    """The first `count` of one series of noisy measurements. measurements.csv holds 50."""
    x = np.random.default_rng(0).uniform(-1, 1, count).round(4)
    return {"x": x, "y": np.random.default_rng(1).normal(truth(x), 0.1).round(4)}
