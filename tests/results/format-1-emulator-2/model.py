import numpy as np


def model(x, t, a, b):
    return a * np.exp(b * x * (1 + t))
