"""What the data determine with no prior, with all studies or without some of their arms.

Two things can fail. A combination of the coefficients may lie outside the span of the rows that are
left. Or counts may bound an effect from one side only, as when a treatment has no events: its
posterior then runs off as far as the prior allows.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._base.types import Floats
from .regression import NO_EFFECT, Design

_ROUNDING = 1e-9
"""Of a share of the information on any combination."""
_SINGULAR = 1e-12
"""An eigenvalue of a correlation matrix that is only rounding error."""

_Bounds = Counter[tuple[int, int]]
"""For two effects a and b, the number of pairs of arms that bound b - a from above."""


class Part(NamedTuple):
    """What is held out of one study. Arms go by their position in it, and the rest are dropped."""

    study: int
    scored: list[int]
    kept: list[int]


class Evidence:
    def __init__(self, design: Design, link: str) -> None:
        self._design = design
        is_count = np.repeat(design.has_levels, np.diff([0, *design.ends])) & (link != "identity")
        y, sizes = np.array(design.y), np.array(design.sizes)
        self._has_events = (~is_count | (y > 0)).tolist()
        self._has_failures = (~is_count | (y < sizes) | (link == "log")).tolist()

    def fixes_level(self, arms: Sequence[int]) -> bool:
        """False for arms with no events, or nothing else. They say nothing of any effect."""
        has_events = any(self._has_events[arm] for arm in arms)
        return has_events and any(self._has_failures[arm] for arm in arms)

    def unbounded(self) -> list[int]:
        """The treatment effects that the data do not bound from both sides."""
        effects = set(self._design.effect_of)
        return sorted(effects - _bounded_against(NO_EFFECT, self._bounds))

    def n_spare_contrasts(self) -> int:
        """Those beyond what the coefficients need. Only they show heterogeneity."""
        informative = [arms for arms in self._design.arms_by_study if self.fixes_level(arms)]
        if not informative:
            return 0
        rows = np.vstack([self._between(arms) for arms in informative])
        within = np.vstack([rows[:0], *map(self._within, range(len(self._design.patients)))])
        n_used = _whitening(np.vstack([rows, within])).shape[1] - _whitening(within).shape[1]
        return len(rows) - len(informative) - int(n_used)

    def predicts(self, unit: Sequence[Part]) -> bool:
        """Whether the other data determine the prediction of all the scored arms."""
        lost, wanted, lost_bounds = [], [], _Bounds()
        for part in unit:
            arms = self._design.arms_by_study[part.study]
            scored, kept = [arms[at] for at in part.scored], [arms[at] for at in part.kept]
            if kept and not self.fixes_level(kept):
                return False
            wanted.append(self._between([*scored, *kept]))
            if self.fixes_level(arms):
                lost.append(self._between(arms, less=kept))
                lost += [self._within(arm) for arm in arms if arm not in kept]
                lost_bounds += self._bounds_of(arms) - self._bounds_of(kept)
        are_bounded = all(self._is_bounded(part, lost_bounds) for part in unit)
        return are_bounded and (not lost or self._spans(np.vstack(wanted), np.vstack(lost)))

    def _between(self, arms: Sequence[int], less: Sequence[int] = ()) -> Floats:
        """Rows whose Gram matrix is what the differences among `arms` add to those among `less`."""
        rows: Floats = self._design.rows[arms] - self._design.rows[arms[0]]
        if is_kept := [at for at, arm in enumerate(arms) if arm in less]:
            rows[is_kept] = rows[is_kept].mean(axis=0)
        centred: Floats = rows - rows.sum(axis=0) / len(rows)
        return centred

    def _within(self, arm: int) -> Floats:
        """The same for the differences among one arm's patients."""
        rows = self._design.rows
        if arm >= len(self._design.patients) or not self._design.patients[arm].covariates:
            return rows[:0]
        return self._patient_rows[arm]

    @cached_property
    def _patient_rows(self) -> list[Floats]:
        found = []
        for patients in self._design.patients:
            slopes = np.zeros((len(patients.covariates), self._design.rows.shape[1]))
            for column, coefficients in enumerate(patients.coefficients):
                slopes[column, coefficients] = 1
            root = np.linalg.qr(np.transpose(patients.covariates), mode="r")
            found.append(root @ slopes / np.sqrt(len(patients.outcome)))
        return found

    @cached_property
    def _whiten(self) -> Floats:
        studies = [arms for arms in self._design.arms_by_study if self.fixes_level(arms)]
        within = [self._within(arm) for arms in studies for arm in arms]
        return _whitening(np.vstack([*map(self._between, studies), *within]))

    def _spans(self, wanted: Floats, lost: Floats) -> bool:
        """In white coordinates, a direction is gone if the lost rows have all of its length."""
        lost = lost @ self._whiten
        if np.vdot(lost, lost) < 1 - _ROUNDING:
            return True
        _, shares, directions = np.linalg.svd(lost, full_matrices=False)
        gone, wanted = directions[shares**2 > 1 - _ROUNDING], wanted @ self._whiten
        return bool(np.sum((wanted @ gone.T) ** 2) <= _ROUNDING * np.vdot(wanted, wanted))

    def _bounds_of(self, arms: Sequence[int]) -> _Bounds:
        effect_of = self._design.effect_of
        return Counter(
            (effect_of[a], effect_of[b])
            for a in arms
            for b in arms
            if self._has_events[a] and self._has_failures[b]
        )

    @cached_property
    def _bounds(self) -> _Bounds:
        bounds = _Bounds()
        for arms in self._design.arms_by_study:
            bounds.update(self._bounds_of(arms))
        return bounds

    def _is_bounded(self, part: Part, lost: _Bounds) -> bool:
        """Whether each scored arm's effect is bounded against a kept arm's, or else the others'."""
        arms, effect_of = self._design.arms_by_study[part.study], self._design.effect_of
        scored = {effect_of[arms[at]] for at in part.scored}
        anchors = {effect_of[arms[at]] for at in part.kept or part.scored[:1]}

        def is_left(bound: tuple[int, int]) -> bool:
            return self._bounds[bound] > lost[bound]

        # Other direct evidence usually settles it, with no search.
        if any(
            all(a == b or (is_left((a, b)) and is_left((b, a))) for b in scored) for a in anchors
        ):
            return True
        left = list(filter(is_left, self._bounds))
        return any(scored <= _bounded_against(anchor, left) for anchor in anchors)


def _whitening(rows: Floats) -> Floats:
    """Coefficients x rank. Times this, the rows have the identity for their Gram matrix."""
    gram = rows.T @ rows
    lengths = np.sqrt(gram.diagonal())
    lengths = np.where(lengths > 0, lengths, 1.0)
    variances, directions = np.linalg.eigh(gram / np.outer(lengths, lengths))
    is_spanned = variances > _SINGULAR
    whitening: Floats = (
        directions[:, is_spanned] / np.sqrt(variances[is_spanned]) / lengths[:, None]
    )
    return whitening


def _bounded_against(start: int, bounds: Iterable[tuple[int, int]]) -> set[int]:
    pairs = list(bounds)
    return reachable(start, pairs) & reachable(start, [(b, a) for a, b in pairs])


def reachable[Node](start: Node, steps: Iterable[tuple[Node, Node]]) -> set[Node]:
    onwards = defaultdict(set)
    for here, there in steps:
        onwards[here].add(there)
    reached: set[Node] = set()
    frontier = {start}
    while frontier:
        reached |= frontier
        frontier = {there for here in frontier for there in onwards[here]} - reached
    return reached
