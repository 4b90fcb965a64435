import numpy as np


def model(x, t, a, b):
    rough = a + x * t + 0.5 * np.exp(-6 * b) * np.sin(12 * a + x)
    return {"y": rough, "z": 1.5 * rough + b * x}
