def line(x, fuel, t, k):
    return k * x + t
