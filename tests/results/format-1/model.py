def model(x, t, a, b):
    return a + b * x * (1 + t)
