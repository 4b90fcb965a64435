"""Space-filling designs in the unit box."""

from dataclasses import dataclass, replace

import numpy as np

from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats, Indices, chunks

_MOST_SWEEPS = 48
# Multiplications to spend on a large design, where more sweeps would gain little.
_WORK = 2e10
# In a sweep, the most crowded sixteenth of the rows each try this many swaps.
_TRIES = 8
_CROWDED_SHARE = 1 / 16
# Distances held at once: they should stay in the processor's cache.
_BLOCK = 2**17


def latin_hypercube(
    count: int, dimensions: int, rng: np.random.Generator, *, groups: int = 1
) -> Floats:
    """A Latin hypercube [count, dimensions] in the unit box, with its closest rows moved apart.

    Row i belongs to group `i % groups`. Each group is a well spread Latin hypercube too: exactly
    if `groups` divides `count`, and otherwise to within a cell of the whole.
    """
    if count < 0 or dimensions < 0 or groups < 1:
        raise InputError(
            f"There is no design of {count} points in {dimensions} dimensions and {groups} groups.",
            "Ask for at least one of each.",
        )
    design = _Design.random(count, dimensions, min(groups, max(count, 1)), rng)
    levels = _spread(design, rng) if count > 2 and dimensions > 1 else design.levels
    # One shift per axis keeps the spacing, yet makes each point uniform in the box.
    return (levels + rng.random(dimensions)) / max(count, 1)


@dataclass(frozen=True)
class _Design:
    """Whole-number levels, on which distances are exact, so no choice hangs on round-off."""

    levels: Floats
    groups: int
    # For each level, the centre of the group's stratum that holds it. Rising.
    strata: Floats
    # What a squared distance within a group counts for, beside one between groups.
    weight: float = 1.0

    @classmethod
    def random(cls, count: int, dimensions: int, groups: int, rng: np.random.Generator) -> _Design:
        place, group = np.divmod(np.arange(count), groups)
        centres = (place + 0.5) / np.bincount(group)[group]
        by_group = np.argsort(group, kind="stable")
        levels = np.empty((count, dimensions))
        for column in levels.T:
            wanted = np.empty(count)
            wanted[np.lexsort((rng.random(count), group))] = centres[by_group]
            column[np.lexsort((rng.random(count), wanted))] = np.arange(count)
        return cls(levels, groups, np.sort(centres))

    def room(self, points: Floats, rows: Indices, ignored: Indices) -> tuple[Floats, Floats]:
        """Squared distance to the nearest other row, and to the nearest of the same group.

        `points` stand in for `rows`, and each takes no notice of its row of `ignored`.
        """
        count = len(self.levels)
        right = np.vstack([-2 * self.levels.T, np.sum(self.levels**2, axis=1)])
        left = np.column_stack([points, np.ones(len(points))])
        overall, in_group = np.empty((2, len(points)))
        for block in chunks(len(points), max(_BLOCK // count, 64)):
            squares = left[block] @ right
            each = np.arange(len(squares))
            squares[each, rows[block]] = squares[each, ignored[block]] = np.inf
            overall[block] = in_group[block] = squares.min(axis=1)
            if self.groups > 1:
                fellows = rows[block, None] % self.groups + np.arange(0, count, self.groups)
                fellows = np.where(fellows < count, fellows, rows[block, None])
                in_group[block] = squares[each[:, None], fellows].min(axis=1)
        own = np.sum(points**2, axis=1)
        return overall + own, in_group + own

    def weighted_room(self, points: Floats, rows: Indices, ignored: Indices) -> Floats:
        overall, in_group = self.room(points, rows, ignored)
        return np.minimum(overall, self.weight * in_group)

    def partners(self, rows: Indices, axes: Indices, rng: np.random.Generator) -> Indices:
        """Rows whose level each row can take with every group still a Latin hypercube."""
        count = len(self.levels)
        group = rows % self.groups
        fellows = group + self.groups * rng.integers(-((group - count) // self.groups))
        if self.groups == 1:
            return np.asarray(fellows)
        stratum = self.strata[self.levels[rows, axes].astype(np.intp)]
        level = rng.integers(
            np.searchsorted(self.strata, stratum), np.searchsorted(self.strata, stratum, "right")
        )
        same_stratum = np.argsort(self.levels, axis=0)[level, axes]
        return np.where(rng.random(len(rows)) < 0.5, fellows, same_stratum)


def _spread(design: _Design, rng: np.random.Generator) -> Floats:
    """The levels with the most room that a fixed number of sweeps finds."""
    count, dimensions = design.levels.shape
    every, sweeps = np.arange(count), min(_MOST_SWEEPS, int(_WORK / (count**2 * (dimensions + 10))))
    if sweeps and 1 < design.groups < count:
        # Fellows are fewer and so further apart: judge each kind by its own usual distance.
        overall, in_group = design.room(design.levels, every, every)
        usual = np.median(in_group[np.isfinite(in_group)])
        design = replace(design, weight=float(np.median(overall) / usual))
    best, most_room = design.levels, 0.0
    for _ in range(sweeps):
        room = design.weighted_room(design.levels, every, every)
        if room.min() >= most_room:
            best, most_room = design.levels, room.min()
        design = _swap_crowded(design, room, rng)
    return best


def _swap_crowded(design: _Design, room: Floats, rng: np.random.Generator) -> _Design:
    """Let the most crowded rows each trade one level with another row, where both gain room."""
    count, dimensions = design.levels.shape
    crowded = np.argsort(room, kind="stable")[: max(int(count * _CROWDED_SHARE), 2)]
    rows = np.repeat(crowded, max(_TRIES, 64 // len(crowded)))
    axes = rng.integers(dimensions, size=len(rows))
    partners = design.partners(rows, axes, rng)
    movers, others = np.concatenate([rows, partners]), np.concatenate([partners, rows])
    points = design.levels[movers]
    points[np.arange(len(movers)), np.tile(axes, 2)] = design.levels[others, np.tile(axes, 2)]
    after = design.weighted_room(points, movers, others).reshape(2, -1).min(axis=0)
    # A swap leaves the distance between its two rows as it was.
    apart = np.sum((design.levels[rows] - design.levels[partners]) ** 2, axis=1)
    apart *= np.where((rows - partners) % design.groups == 0, design.weight, 1)
    by_row = np.minimum(after, apart).reshape(len(crowded), -1)
    best = by_row.argmax(axis=1) + by_row.shape[1] * np.arange(len(crowded))
    levels, moved = design.levels.copy(), set[int]()
    for swap in best[by_row.max(axis=1) > room[crowded]]:
        row, partner, axis = rows[swap], partners[swap], axes[swap]
        if moved.isdisjoint((row, partner)):
            moved.update((row, partner))
            levels[row, axis], levels[partner, axis] = levels[partner, axis], levels[row, axis]
    return replace(design, levels=levels)
