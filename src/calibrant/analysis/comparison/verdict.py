"""Which candidates the data rule out, and which of the others to prefer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from calibrant.analysis.comparison.scores import Scores, Total, stacking_weights
from calibrant.analysis.wording import listed

DECISIVE = 5.0  # a difference of log evidence: odds of 150 to 1
# Their parameter intervals allow for no model error, and no score can show that this is wrong.
UNGUARDED = ("none", "modular")
MERITS = {
    "koh": "it assumes least, and widens the parameters for error that mimics them",
    "hierarchical": "it counts a group's measurements as one draw, and hands the spread on",
    "embedded": "its model error reaches every output and the next code",
}

type Verdict = Literal["best", "tied", "rejected", "unconverged"]


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    kind: str
    scores: Scores
    converged: bool
    log_evidence: float = np.nan  # NaN if it has none
    log_evidence_error: float = np.nan

    def outweighs(self, other: Candidate) -> bool:
        slack = 2 * np.hypot(self.log_evidence_error, other.log_evidence_error)
        return bool(self.log_evidence - other.log_evidence > DECISIVE + slack)


class Advice(NamedTuple):
    name: str | None
    reason: str


@dataclass(frozen=True)
class Ranking:
    candidates: Sequence[Candidate]
    # True for treatments of one simulator: `none` is then a special case of each of the others.
    nested: bool

    @cached_property
    def converged(self) -> list[Candidate]:
        """The best score first."""
        return _by_score(each for each in self.candidates if each.converged)

    @property
    def ordered(self) -> list[Candidate]:
        """Those still standing, those rejected, then those that did not converge."""
        return list(dict.fromkeys([*self.standing, *self.converged, *_by_score(self.candidates)]))

    @cached_property
    def leader(self) -> Candidate | None:
        return next((each for each in self.converged if not self.refuted_by(each)), None)

    @cached_property
    def standing(self) -> list[Candidate]:
        return [
            each for each in self.converged if not (self.refuted_by(each) or self.gap(each).clear)
        ]

    def gap(self, candidate: Candidate) -> Total:
        if self.leader is None:
            return Total.of(np.empty(0))
        return candidate.scores.behind(self.leader.scores)

    def refuted_by(self, candidate: Candidate) -> Candidate | None:
        """Evidence can reject `none` alone: vague priors on an error only count in its favour."""
        if not (self.nested and candidate.kind == "none"):
            return None
        return _most_evident(each for each in self.converged if each.outweighs(candidate))

    def verdict(self, candidate: Candidate) -> Verdict:
        if not candidate.converged:
            return "unconverged"
        if candidate not in self.standing:
            return "rejected"
        return "best" if len(self.standing) == 1 else "tied"

    @cached_property
    def stacking(self) -> dict[Candidate, float]:
        """Empty if no test was scored."""
        log_density = np.array([each.scores.log_density for each in self.converged])
        if not log_density.size:
            return {}
        return dict(zip(self.converged, stacking_weights(log_density).tolist(), strict=True))

    @cached_property
    def probabilities(self) -> dict[Candidate, float]:
        """From the evidence, at equal prior odds. Empty unless all have one."""
        evidence = np.array([each.log_evidence for each in self.converged])
        if not (evidence.size and np.isfinite(evidence).all()):
            return {}
        return dict(zip(self.converged, softmax(evidence).tolist(), strict=True))


def advise(ranking: Ranking, unobserved: bool) -> Advice:
    """`unobserved` is true if some output is predicted but never measured."""
    if not ranking.converged:
        return Advice(None, "Nothing converged. Raise `sampler.max_draws`, or narrow the priors.")
    name, reason = _treatment(ranking, unobserved) if ranking.nested else _simulator(ranking)
    return Advice(name, " ".join([*_outcome(ranking), reason]).strip())


def _outcome(ranking: Ranking) -> list[str]:
    names = [each.name for each in ranking.standing]
    if len(ranking.converged) == 1:
        return [f"Only {names[0]} has a converged fit, so nothing was compared."]
    sentences = [f"A tie between {listed(names)}."] if len(names) > 1 else []
    for each in ranking.converged:
        if (gap := ranking.gap(each)).clear:
            behind = f"{gap.value:.1f} ± {gap.error:.1f}"
            sentences.append(f"{each.name} is rejected: it scores {behind} below {names[0]}.")
        elif stronger := ranking.refuted_by(each):
            behind = f"{stronger.log_evidence - each.log_evidence:.1f}"
            sentences.append(
                f"{each.name} is rejected: its log evidence is {behind} below {stronger.name}'s."
            )
    return sentences


def _treatment(ranking: Ranking, unobserved: bool) -> Advice:
    leader, standing = ranking.standing[0], ranking.standing
    guarded = [each for each in ranking.converged if each.kind not in UNGUARDED]
    doubt = ""
    if doubted := [each.name for each in standing if each.kind in UNGUARDED]:
        doubt = f" Good scores cannot show that the parameters of {listed(doubted)} are right."
    if not guarded:
        return Advice(None, f"No recommendation.{doubt} Compare with {listed(list(MERITS))} too.")
    pool = [each for each in standing if each in guarded]
    if not pool and leader.kind == "none" and all(map(leader.outweighs, guarded)):
        return Advice(
            leader.name,
            "Use none: both the scores and the evidence favour it. An error that mimics a "
            "parameter would show in neither, so this rests on your trust in the simulator.",
        )
    if not pool:
        pool = Ranking(guarded, nested=True).standing
        doubt = f"{doubt} Keep {leader.name} for predictions within the tested inputs."
    name, why = _break_tie(pool, unobserved)
    if why is None:
        why = "it allows for model error" if doubt else ""
    if unobserved and name == "koh":
        doubt += " The outputs that were never measured get no model error from koh."
    return Advice(name, f"Use {name}{': ' if why else ''}{why}.{doubt}")


def _break_tie(pool: Sequence[Candidate], unobserved: bool) -> tuple[str, str | None]:
    if len(pool) == 1:
        return pool[0].name, None
    carrying = [each for each in pool if not (unobserved and each.kind == "koh")]
    evident = [each for each in carrying if not any(x.outweighs(each) for x in carrying)]
    choice = min(evident, key=lambda each: list(MERITS).index(each.kind))
    reasons = [MERITS[choice.kind]]
    if beaten := [each.name for each in carrying if choice.outweighs(each)]:
        reasons.insert(0, f"the evidence favours it over {listed(beaten)}")
    if len(carrying) < len(pool):
        reasons.append("koh gives no model error to an output that was never measured")
    return choice.name, "; ".join(reasons)


def _simulator(ranking: Ranking) -> Advice:
    leader, *others = standing = ranking.standing
    if not others:
        return Advice(leader.name, f"Use {leader.name}.")
    choice, why = leader, "it scores highest, though that may be chance"
    evident = _most_evident(standing) if ranking.probabilities else None
    if evident and (evident.outweighs(leader) or not leader.scores.total.tests):
        choice, why = evident, "it has the most evidence, though that depends on the priors"
    elif not leader.scores.total.tests:
        return Advice(None, "With neither scores nor evidence, there is no recommendation.")
    average = "Average their predictions, so that their disagreement counts."
    return Advice(choice.name, f"{average} If one must do, use {choice.name}: {why}.")


def _by_score(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: -each.scores.by_test.sum())


def _most_evident(candidates: Iterable[Candidate]) -> Candidate | None:
    return max(candidates, key=lambda each: each.log_evidence, default=None)
