"""How many runs a design, and each of its waves, should have."""

RUNS_PER_AXIS = 40
MOST_DEFAULT_RUNS = 2000
FIRST_RUNS_PER_AXIS = 3
GROWTH = 0.2  # a wave adds this share of the runs so far
MOST_WAVES = 12  # or more, so that a budget takes no more than about this many
BATCH = 8  # so that 1, 2, 4 and 8 workers are all kept busy by the same waves


def default_runs(parameters: int, inputs: int) -> int:
    return min(RUNS_PER_AXIS * (parameters + inputs), MOST_DEFAULT_RUNS)


def least_runs(parameters: int) -> int:
    return 2 * parameters + 3


def first_wave(parameters: int, inputs: int, tests: int, budget: int, workers: int) -> int:
    wanted = max(FIRST_RUNS_PER_AXIS * (parameters + inputs), tests, least_runs(parameters))
    return max(min(_filling(wanted, workers), budget // 3), least_runs(parameters))


def next_wave(made: int, budget: int, workers: int) -> int:
    """However many workers there are, one wave never takes more than a third of the budget."""
    wanted = max(int(GROWTH * made), min(made // 2, budget // MOST_WAVES))
    return min(_filling(wanted, workers), max(budget // 3, 1), budget - made)


def _filling(count: int, workers: int) -> int:
    batch = workers * -(-BATCH // workers)
    return batch * max(round(count / batch), 1)
