"""Draws guidance from the experiences that are nearest to a task."""

import math
from typing import NamedTuple

from hardwon.experiences.records import Experience, Guidance, numbered
from hardwon.outcomes import WORKS_FROM, wording_key

SHARPNESS = 10.0
OUTCOME_SCALE = 0.2
SAVING_BONUS = 0.02
"""In similarity, for the strategy that has saved the most tokens: enough to settle a near tie."""
SAME_TASK = 0.8
MOST_PITFALLS = 5
QUOTED_CHARS = 500


class Near(NamedTuple):
    experience: Experience
    similarity: float


def expected_success(group: list[Near]) -> float:
    """From first outcomes and later applications, over an even prior worth one of them."""
    nearest, gain, weight = max(near.similarity for near in group), 0.5, 1.0
    for experience, similarity in group:
        share = math.exp(SHARPNESS * (similarity - nearest))
        gain += share * ((experience.reward or 0.0) + experience.recent_gain)
        weight += share * ((experience.reward is not None) + experience.recent_weight)
    return gain / weight


def works(experience: Experience) -> bool:
    has_worked = experience.success or experience.successes >= 1
    return has_worked and expected_success([Near(experience, 1.0)]) >= WORKS_FROM


def guide(found: list[Near]) -> Guidance:
    """`found` comes nearest first."""
    groups: dict[int, list[Near]] = {}
    for near in found:
        if near.experience.approach:
            groups.setdefault(wording_key(near.experience.approach), []).append(near)
    sound = [
        group
        for group in groups.values()
        if expected_success(group) >= WORKS_FROM and any(works(each) for each, _ in group)
    ]
    most_saved = max([1.0, *(_saving(group) or 0.0 for group in sound)])

    def score(group: list[Near]) -> float:
        bonus = SAVING_BONUS * max(-1.0, (_saving(group) or 0.0) / most_saved)
        return group[0].similarity + OUTCOME_SCALE * math.log(expected_success(group)) + bonus

    best = max(sound, key=score, default=[])
    ids = [each.id for each, _ in best]
    warnings = [text for each, _ in found for text in _pitfalls(each, advised=each.id in ids)]
    pitfalls = list(dict.fromkeys(warnings))[:MOST_PITFALLS]
    if not best:
        return Guidance(None, None, [], pitfalls, 0.0, None, [])
    model, similarity = next(near for near in best if works(near.experience))
    confidence = expected_success(best) * min(1.0, max(similarity, 0.0) / SAME_TASK)
    steps = [step.action for step in model.steps if step.ok]
    return Guidance(model.id, model.approach, steps, pitfalls, confidence, _saving(best), ids)


def _saving(group: list[Near]) -> float | None:
    applications = sum(each.applications for each, _ in group)
    return sum(each.tokens_saved for each, _ in group) / applications if applications else None


def _pitfalls(experience: Experience, advised: bool) -> list[str]:
    found = [failure(step.action, step.result) for step in experience.steps if not step.ok]
    if not works(experience):
        tried = experience.strategy or numbered([step.action for step in experience.steps])
        if experience.success is False and not advised and (tried or experience.error):
            found.insert(0, failure(tried, experience.error))
        elif experience.success is False and experience.error:
            found.insert(0, failure("", experience.error))
        elif experience.applications and tried and not advised:
            found.insert(0, failure(tried, "it did not work when it was applied again"))
    return found


def failure(tried: str, reason: str | None) -> str:
    because = f": {reason[:QUOTED_CHARS]}" if reason else ""
    return f"{tried[: 4 * QUOTED_CHARS]} (failed{because})" if tried else f"Failed{because}"
