"""The sampler seam: a likelihood over coordinates whose prior is a standard normal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from calibrant.numerics.arrays import Array, Floats, end_to_end, in_chunks, namespace
from calibrant.numerics.gaussian import LOG_ROOT_TWO_PI, Misfit, combine

# An array or nested tuples of arrays, with the batch on the first axis. One of a batch broadcasts.
type Batched = Any


@dataclass(frozen=True)
class Term:
    """One factor of the likelihood, with unknowns of its own that no other factor sees."""

    size: int
    prepare: Callable[[Array], Batched]  # all the work that its own unknowns decide
    misfit: Callable[[Batched, Batched], Misfit]  # of (its response, what was prepared)


@dataclass(frozen=True)
class Target:
    """Coordinates are the shared ones, then each term's own.

    The split lets a sampler move one block while it keeps the work done for the others.
    """

    shared: int
    respond: Callable[[Array], Sequence[Batched]]  # shared coordinates to a response per term
    terms: tuple[Term, ...]
    batch_limit: int = 4096  # the most points that fit in memory at once
    traceable: bool = False  # JAX can differentiate it
    many_tails: bool = False  # costly and wide, so judged as the widest posteriors are
    quick_misfits: bool = False  # a term's misfit costs little beside its preparation
    on_device: bool = False  # the walkers have JAX compile it, for a GPU

    @classmethod
    def whole(
        cls,
        size: int,
        misfit: Callable[[Array], Misfit],
        batch_limit: int = 4096,
        traceable: bool = False,
    ) -> Target:
        """A likelihood with no blocks to exploit."""

        def respond(z: Array) -> tuple[Misfit]:
            residuals, offset = misfit(z)
            return (Misfit(residuals, namespace(z).broadcast_to(offset, len(z))),)

        term = Term(0, lambda _: None, lambda response, _: response)
        return cls(size, respond, (term,), batch_limit, traceable)

    @cached_property
    def own(self) -> tuple[slice, ...]:
        """Each term's coordinates."""
        return end_to_end([self.shared, *(term.size for term in self.terms)])[1:]

    @property
    def size(self) -> int:
        return int(self.own[-1].stop)

    def prepare(self, z: Array) -> list[Batched]:
        return [term.prepare(z[:, own]) for term, own in zip(self.terms, self.own, strict=True)]

    def misfits(self, responses: Sequence[Batched], prepared: Sequence[Batched]) -> list[Misfit]:
        parts = zip(self.terms, responses, prepared, strict=True)
        return [term.misfit(response, ready) for term, response, ready in parts]

    def misfit(self, z: Array) -> Misfit:
        def evaluate(z: Array) -> Misfit:
            total = combine(self.misfits(self.respond(z[:, : self.shared]), self.prepare(z)))
            return Misfit(total.residuals, namespace(z).broadcast_to(total.offset, len(z)))

        return in_chunks(evaluate, z, self.batch_limit)

    def log_likelihood(self, z: Array) -> Array:
        return in_chunks(lambda part: self.misfit(part).log_density, z, self.batch_limit)

    def posterior_misfit(self, z: Array) -> Misfit:
        return combine([self.misfit(z), prior_misfit(z)])

    def shared_given(self, point: Floats) -> Target:
        """Over the shared coordinates, with all others held at `point`."""
        prepared = self.prepare(point[None])
        return self._restricted(
            self.shared, lambda z: combine(self.misfits(self.respond(z), prepared))
        )

    def term_given(self, index: int, point: Floats) -> Target:
        """Over one term's own coordinates, with the shared ones held at `point`."""
        term, response = self.terms[index], self.respond(point[None, : self.shared])[index]
        return self._restricted(term.size, lambda z: term.misfit(response, term.prepare(z)))

    def _restricted(self, size: int, misfit: Callable[[Array], Misfit]) -> Target:
        return replace(Target.whole(size, misfit), batch_limit=self.batch_limit)


def prior_misfit(z: Array) -> Misfit:
    return Misfit(z, namespace(z).full(len(z), -z.shape[-1] * LOG_ROOT_TWO_PI))


def log_prior(z: Array) -> Array:
    return prior_misfit(z).log_density
