"""What `comparison.json` holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from calibrant.analysis.comparison.scores import Scores
from calibrant.analysis.comparison.verdict import UNGUARDED, Candidate, Ranking, advise
from calibrant.analysis.wording import listed
from calibrant.results import Result
from calibrant.workflow.summary import plain

FORMAT = 1
FEW_TESTS = 20
MARGINAL = ("mean", "sd", "q025", "q975")


@dataclass(frozen=True)
class Outcomes:
    compared: Literal["treatments", "simulators"]
    results: Mapping[str, Result]
    failures: Mapping[str, str]  # with the reason
    runs: Mapping[str, int]


def summarise(outcomes: Outcomes, left_out: Mapping[str, str]) -> dict[str, Any]:
    results = outcomes.results
    candidates = [_candidate(name, result) for name, result in results.items()]
    ranking = Ranking(candidates, nested=outcomes.compared == "treatments")
    first = next(iter(results.values()))
    outputs = (x for source in first.study.sources for x in source.section.outputs.values())
    advice = advise(ranking, unobserved=not all(each.observed for each in outputs))
    parameters: dict[str, dict[str, Any]] = {}
    for each in ranking.ordered:
        for name, figures in results[each.name].summary["parameters"].items():
            parameters.setdefault(name, {})[each.name] = {key: figures[key] for key in MARGINAL}
    summary: dict[str, Any] = plain(
        {
            "format": FORMAT,
            "compared": outcomes.compared,
            "scored": {
                "tests": candidates[0].scores.total.tests,
                "held_out": bool(len(first.study.holdout)),
            },
            "recommended": advice.name,
            "tie": len(ranking.standing) > 1,
            "reason": advice.reason,
            "candidates": {x.name: _row(ranking, x, results[x.name]) for x in ranking.ordered},
            "left_out": left_out,
            "failed": outcomes.failures,
            "parameters": parameters,
            "simulator_runs": outcomes.runs,
            "notes": [
                *_strength(ranking),
                *_caveats(ranking, results),
                *_disagreements(ranking, parameters),
            ],
        }
    )
    return summary


def _candidate(name: str, result: Result) -> Candidate:
    summary = result.summary
    # An integral that is off spoils the scores as much as chains that have not mixed.
    sound = all(finding["code"] != "unconverged" for finding in summary["findings"])
    evidence = np.array([summary["log_evidence"], summary["log_evidence_error"]], dtype=float)
    converged = sound and summary["converged"]
    return Candidate(name, summary["model_error"], Scores.of(result.scored), converged, *evidence)


def _row(ranking: Ranking, candidate: Candidate, result: Result) -> dict[str, Any]:
    total, gap = candidate.scores.total, ranking.gap(candidate)
    return {
        "verdict": ranking.verdict(candidate),
        "model_error": result.study.method.model_dump(exclude_none=True),
        "score": total.value,
        "score_se": total.error,
        "behind": gap.value,
        "behind_se": gap.error,
        "margin": None if candidate is ranking.leader else gap.margin,
        "coverage": candidate.scores.coverage,
        "log_evidence": candidate.log_evidence,
        "log_evidence_error": candidate.log_evidence_error,
        "stacking_weight": ranking.stacking.get(candidate),
        "evidence_weight": ranking.probabilities.get(candidate),
        "validation": result.summary["validation"],
        "findings": list(dict.fromkeys(each["code"] for each in result.summary["findings"])),
    }


def _strength(ranking: Ranking) -> Iterator[str]:
    tests = ranking.candidates[0].scores.total.tests
    if tests < 2:
        yield (
            "Scores need two or more tests to have a standard error, so they rule nothing out "
            "here. Add tests."
        )
    elif tests < FEW_TESTS:
        margins = [ranking.gap(each).margin for each in ranking.standing[1:]]
        unseen = (
            f" A tie is no equality: it may hide a gap of {max(margins):.0f}." if margins else ""
        )
        yield (
            f"With only {tests} scored tests the comparison is weak: the standard errors are "
            f"themselves uncertain by {(2 * tests - 2) ** -0.5:.0%} or more, and so are the "
            f"weights.{unseen}"
        )


def _caveats(ranking: Ranking, results: Mapping[str, Result]) -> Iterator[str]:
    for each in ranking.candidates:
        result = results[each.name]
        if not each.converged:
            yield f"{each.name} did not converge, so it is not ranked. See its findings."
        elif any(x["code"] == "emulator_dominates" for x in result.summary["findings"]):
            yield f"Emulator error moves the result of {each.name}. Raise `emulator.runs`."
        if each.kind == "modular" and result.scored and not len(result.study.holdout):
            yield (
                f"The score of {each.name} is a little flattering: its discrepancy's length "
                "scales have seen the tests left out. `validation.holdout` avoids that."
            )
        if result.study.method.tags:
            yield (
                f"{each.name} predicts a test from the rest of its group, and the standard errors "
                "take tests as independent. To score new groups, hold out whole ones."
            )
    if not ranking.nested:
        yield from _rival_caveats(ranking, results)


def _rival_caveats(ranking: Ranking, results: Mapping[str, Result]) -> Iterator[str]:
    kinds = {each.kind for each in ranking.candidates}
    first, *others = (
        {k: v for x in result.study.sources for k, v in x.section.outputs.items() if v.observed}
        for result in results.values()
    )
    if len(kinds) > 1 or any(each != first for each in others):
        yield (
            "The studies differ in model error, noise or transform too, so a gap may not be due "
            "to the simulator."
        )
    if kinds & {"koh", "modular"}:
        yield (
            "A discrepancy can repair a poor simulator within the tested inputs, and so hide a "
            "difference that matters outside them. Compare under `none` to see them bare."
        )
    if bare := [each.name for each in ranking.standing if each.kind in UNGUARDED]:
        yield f"Good scores cannot show that the parameters of {listed(bare)} are right."


def _disagreements(ranking: Ranking, parameters: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    standing = [each.name for each in ranking.standing if ranking.nested]
    disputed: dict[str, list[str]] = {}
    for name, figures in parameters.items() if standing else ():
        low = min(standing, key=lambda each: figures[each]["q975"])
        high = max(standing, key=lambda each: figures[each]["q025"])
        if figures[low]["q975"] < figures[high]["q025"]:
            disputed.setdefault(listed(sorted([low, high])), []).append(name)
    for pair, names in disputed.items():
        yield (
            f"The 95% intervals of {listed(names)} under {pair} do not overlap, though neither "
            "kind is rejected. The answer rests on what you assume of the model error."
        )
