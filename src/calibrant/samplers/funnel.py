"""Where the shared coordinates lie given the terms' own, were the responses linear in them.

A small discrepancy pins the parameters, and a large one frees them. No walker passes between the
two unless its parameters follow, and a fit to the walkers knows only where they have been.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Mask
from calibrant.numerics.gaussian import cholesky
from calibrant.samplers.mixture import Mixture
from calibrant.target import Batched, Target

STEP = 0.3  # of the differences, in sds
FURTHEST = 8.0  # prior sds: a line that points further has left the simulator behind


class Section(NamedTuple):
    """A Gaussian for each walker."""

    mean: Floats
    whitener: Floats
    root: Floats
    log_volume: Floats

    def whiten(self, shared: Floats) -> Floats:
        white: Floats = np.matvec(self.whitener, shared - self.mean)
        return white

    def place(self, white: Floats) -> Floats:
        shared: Floats = self.mean + np.matvec(self.root, white)
        return shared


class Funnel:
    """It only proposes, so an error in it costs time and nothing else."""

    def __init__(self, target: Target, mixture: Mixture, prepared: list[Batched]) -> None:
        """Linear about the mixture's greatest part, for walkers whose terms are so `prepared`."""
        part = np.argmax(mixture.weights)
        self._terms, self._centre = target.terms, mixture.means[part]
        self._per_step = mixture.inverse_roots[part].T / STEP
        anchors = self._centre + np.pad(STEP * mixture.roots[part].T, ((1, 0), (0, 0)))
        self._responses = [target.respond(anchor[None]) for anchor in anchors]
        self._standard = Mixture.standard(target.shared)
        self._pulls = [self._pull(index, each) for index, each in enumerate(prepared)]
        self._offered = self._pulls
        self._section = self._offered_section = self._combine(self._pulls)

    def redraw(self, shared: Floats, rng: Generator) -> tuple[Floats, Floats]:
        """Independent draws from each walker's section, and by how much the log density fell."""
        old, new = self._section.whiten(shared), self._standard.draw(len(shared), rng)
        fall = self._standard.log_density(old) - self._standard.log_density(new)
        return self._section.place(new), fall

    def offer(self, index: int, prepared: Batched) -> None:
        """One term as it may become."""
        self._offered = self._pulls.copy()
        self._offered[index] = self._pull(index, prepared)
        self._offered_section = self._combine(self._offered)

    def carry(self, shared: Floats) -> tuple[Floats, Floats]:
        """The same places in the offered sections, and the log of the stretch."""
        old, new = self._section, self._offered_section
        moved = new.place(old.whiten(shared))
        # Far from its section, a walker is flung to where a parameter may overflow. The way back
        # is as long, so to refuse both keeps the balance.
        sane = np.abs(moved - shared).max(axis=1) < 4 * FURTHEST
        stretch = np.where(sane, new.log_volume - old.log_volume, -np.inf)
        return np.where(sane[:, None], moved, shared), stretch

    def keep(self, accepted: Mask) -> None:
        olds, news = [*self._pulls, *self._section], [*self._offered, *self._offered_section]
        for old, new in zip(olds, news, strict=True):
            if old is not new:
                old[accepted] = new[accepted]

    def _pull(self, index: int, prepared: Batched) -> Floats:
        """[batch, shared, shared + 1]: one term's curvature, and its slope at the centre."""
        misfit = self._terms[index].misfit
        residuals = np.stack([misfit(x[index], prepared).residuals for x in self._responses], 1)
        jacobian = self._per_step @ (residuals[:, 1:] - residuals[:, :1])
        return np.concatenate([jacobian @ jacobian.mT, -jacobian @ residuals[:, :1].mT], axis=2)

    def _combine(self, pulls: list[Floats]) -> Section:
        """With the prior, which stands alone where a run or a factorisation failed."""
        total, unit = sum(pulls[1:], pulls[0]), np.eye(len(self._centre))
        whitener, slope = cholesky(total[..., :-1] + unit).mT, total[..., -1] - self._centre
        failed = ~(np.isfinite(whitener).all(axis=(1, 2)) & np.isfinite(slope).all(axis=1))
        whitener[failed], slope[failed] = unit, -self._centre
        root = np.linalg.inv(whitener)
        mean = self._centre + np.matvec(root, np.vecmat(slope, root))
        log_volume = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        return Section(np.clip(mean, -FURTHEST, FURTHEST), whitener, root, log_volume)
