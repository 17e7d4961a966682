"""Simulated annealing of the borders between zones. Every zone stays in one piece.

A node moves to a neighbour's zone, with any small part of its own zone that this would cut off.
A zone may break a limit for a penalty, which rises for as long as it does. So a shortage passes
from zone to zone until it meets a surplus.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.index.tree import squared_distance
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import checkpoint
from kmeans_pg.compute.zones.connectivity import moving_nodes, workspace
from kmeans_pg.compute.zones.graph import MASS, Graph, add
from kmeans_pg.records import Floats, Ints

LEAST, MOST, PER_UNIT = range(3)  # The rows of `limits`. Its columns are SIZE and WEIGHT.
COLD = 0.05  # The last temperature, as a share of the first.
RISE, FALL = 1.2, 0.97  # Of a zone's penalty in each sweep: if it breaks a limit, and if not.
REPAIR_RISE = 1.5
# With no heat, the first penalty is this many times the usual, so zones keep their shape.
PENALTY_FACTOR = 10
REPAIR_SWEEPS = 40  # At least. Repairs go on while twice so many remove much of the violation.
NEVER = 2**31 - 1
TINY = 1e-12  # A smaller gain is rounding. The points have a variance of 1, and masses about 1.


class Energy(NamedTuple):
    """What is minimised, besides the violation of the limits."""

    limits: Floats  # (3, 2)
    wcss: float = 1.0
    border: float = 0.0  # For each pair of neighbours in different zones.
    spread: float = 0.0  # For the sum of the zones' squared masses.


class Zones(NamedTuple):
    labels: Ints
    violation: float  # In units of `limits`, summed over the zones.
    cost: float  # The energy, less a constant and the spread.


rank = attrgetter("violation", "cost")  # Of zones. Lower is better.


class _Stage(NamedTuple):
    """Work counts the moves that are tried, and the nodes that are searched."""

    work: int
    hot: float
    cold: float
    rise: float  # Of a zone's penalty, in each sweep in which it breaks a limit,
    fall: float  # and in each other.
    until_feasible: bool = False


class _State(NamedTuple):
    labels: Ints
    means: Floats  # (k + 1, d): the last row is for the nodes that are moving.
    loads: Floats
    penalties: Floats  # (k,)
    skips: Ints  # For how many sweeps each node is skipped. NEVER if it is not on a border.
    marks: Ints
    scratch: Ints
    best_labels: Ints
    best: Floats  # Their violation and cost.
    cut: Floats  # (1,): the pairs of neighbours in different zones


def anneal(
    graph: Graph, labels: Ints, energy: Energy, heat: float, work: int, rng: Generator
) -> Zones:
    """The best zones that are met. `heat` is the first temperature, in typical changes of energy.

    With no heat, the zones change only to meet the limits, and by moves that gain.
    """
    means, loads = graph.sums(labels)
    scale = _typical_change(graph, labels, means, loads) * energy.wcss + energy.border
    node_load = float(graph.loads[:, :2].mean(axis=0) @ energy.limits[PER_UNIT]) or 1.0
    state = _State(
        labels.copy(),
        np.vstack([means, means[:1]]),
        np.vstack([loads, loads[:1]]),
        np.full(len(means), (1 if heat else PENALTY_FACTOR) * scale / node_load),
        np.zeros(graph.n, np.int32),
        *workspace(graph),
        labels.copy(),
        np.full(2, np.inf),
        np.array([graph.cut(labels) if energy.border else 0.0]),
    )
    hot, noise = heat * scale, rng.standard_exponential(1024)

    def run(stage: _Stage) -> None:
        checkpoint()
        _sweeps(graph, state, energy, stage, noise, int(rng.integers(2**31)))

    early, rise = None, RISE if energy.wcss else REPAIR_RISE
    if heat:
        run(_Stage(work * 2 // 3, hot, hot / 3, rise, FALL))
        if energy.wcss:  # Cooled zones deserve a repair, even if earlier ones met the limits.
            early = Zones(state.best_labels.copy(), *state.best.tolist())
            state.best[:] = np.inf
        run(_Stage(work // 3, hot / 3, hot * COLD, rise, 1.0))
    warm, violations = max(hot / 3, scale / 10), [np.inf, np.inf]
    repair = _Stage(max(work // 4, REPAIR_SWEEPS * graph.n), warm, warm, REPAIR_RISE, 1.0, True)
    while state.best[0] and (len(violations) < 3 or violations[-1] < 0.7 * violations[-3]):
        run(repair)
        violations.append(state.best[0])
    if early and rank(early) < tuple(state.best):
        state.best_labels[:], state.best[:] = early.labels, rank(early)
    if not state.best[0]:
        state.labels[:], state.skips[:], state.penalties[:] = state.best_labels, 0, 1e100
        state.means[:-1], state.loads[:-1] = graph.sums(state.labels)
        state.cut[0] = graph.cut(state.labels) if energy.border else 0.0
        run(_Stage(work // 4 if heat else 10 * work, 0.0, 0.0, 1.0, 1.0))
    return Zones(state.best_labels, *state.best.tolist())


@kernel
def _change(
    of_means: Floats, of_loads: Floats, of: int, means: Floats, loads: Floats, a: int, b: int
) -> float:
    """The increase in the WCSS if a set of areas goes from zone a to zone b."""
    mass, width = of_loads[of, MASS], means.shape[1]
    leaving = loads[a, MASS] / max(loads[a, MASS] - mass, TINY * mass)
    leaving *= squared_distance(of_means, of, means, a, width)
    joining = loads[b, MASS] / (loads[b, MASS] + mass)
    return mass * (joining * squared_distance(of_means, of, means, b, width) - leaving)


@kernel
def _violation(limits: Floats, size: float, weight: float) -> float:
    of_size = max(limits[LEAST, 0] - size, size - limits[MOST, 0], 0.0)
    of_weight = max(limits[LEAST, 1] - weight, weight - limits[MOST, 1], 0.0)
    return of_size * limits[PER_UNIT, 0] + of_weight * limits[PER_UNIT, 1]


@kernel
def _penalty(
    limits: Floats, penalties: Floats, size: float, weight: float, loads: Floats, a: int, b: int
) -> float:
    """The increase in the penalty if this size and weight go from zone a to zone b."""
    of_a = _violation(limits, loads[a, 0] - size, loads[a, 1] - weight)
    of_b = _violation(limits, loads[b, 0] + size, loads[b, 1] + weight)
    of_a -= _violation(limits, loads[a, 0], loads[a, 1])
    of_b -= _violation(limits, loads[b, 0], loads[b, 1])
    return penalties[a] * of_a + penalties[b] * of_b


@kernel
def _typical_change(graph: Graph, labels: Ints, means: Floats, loads: Floats) -> float:
    """Of moves across the borders. Roots are averaged, so that outliers count little."""
    total, count = 0.0, 0
    for node in range(len(labels)):
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            a, b = labels[node], labels[graph.neighbours[edge]]
            if a != b:
                total += np.sqrt(abs(_change(graph.means, graph.loads, node, means, loads, a, b)))
                count += 1
                break
    return max((total / max(count, 1)) ** 2, TINY)


@inline
def _review(state: _State, energy: Energy, rise: float, fall: float) -> None:
    """Adjust the penalties, and keep the zones if they are the best so far."""
    loads, best = state.loads, state.best
    violation, cost = 0.0, energy.border * state.cut[0]
    for zone in range(len(state.penalties)):
        own = _violation(energy.limits, loads[zone, 0], loads[zone, 1])
        violation += own
        penalty = state.penalties[zone] * (rise if own else fall)
        state.penalties[zone] = min(max(penalty, TINY), 1e200)
        for axis in range(state.means.shape[1]):
            cost -= energy.wcss * loads[zone, MASS] * state.means[zone, axis] ** 2
    if violation < best[0] or (violation == best[0] and cost <= best[1]):
        best[0], best[1] = violation, cost
        for node in range(len(state.labels)):
            state.best_labels[node] = state.labels[node]


@kernel
def _sweeps(
    graph: Graph, state: _State, energy: Energy, stage: _Stage, noise: Floats, seed: int
) -> None:
    """Try to move each node on a border, again and again, until the work is done."""
    starts, neighbours, contacts, node_means, node_loads = graph
    labels, means, loads, penalties, skips, marks, scratch, _, best, cut = state
    limits, k, work, moved = energy.limits, len(penalties), stage.work, True
    is_limited = limits[PER_UNIT, 0] + limits[PER_UNIT, 1] > 0
    while True:
        _review(state, energy, stage.rise, stage.fall)
        if work <= 0 or not (moved or stage.hot) or (stage.until_feasible and not best[0]):
            return
        temperature, moved = stage.cold + (stage.hot - stage.cold) * work / stage.work, False
        work -= 1 + len(labels) // 32 + k
        for node in range(len(labels)):
            if skips[node]:
                skips[node] -= skips[node] != NEVER
                continue
            a = tried = labels[node]
            for edge in range(starts[node], starts[node + 1]):
                b = labels[neighbours[edge]]
                if b == a or b == tried:  # noqa: SIM109
                    continue
                tried, work, seed = b, work - 1, (seed * 1103515245 + 12345) & 0x7FFFFFFF
                allowed = temperature * noise[seed >> 21] - TINY
                if energy.border:  # A part that goes along with the node saves more than this.
                    for other in range(starts[node], starts[node + 1]):
                        zone = labels[neighbours[other]]
                        allowed += energy.border * contacts[other] * ((zone == b) - (zone == a))
                    mass = node_loads[node, MASS]
                    allowed -= energy.spread * mass * (loads[b, MASS] - loads[a, MASS] + mass)
                change = energy.wcss * _change(node_means, node_loads, node, means, loads, a, b)
                if is_limited:
                    size, weight = node_loads[node, 0], node_loads[node, 1]
                    change += _penalty(limits, penalties, size, weight, loads, a, b)
                if change >= allowed:
                    continue
                count, visited = moving_nodes(starts, neighbours, labels, node, marks, scratch)
                work -= 1 + visited // 2
                if count > 1:
                    loads[k, 0] = loads[k, 1] = loads[k, MASS] = 0.0
                    for i in range(count):
                        add(means, loads, k, node_means, node_loads, scratch[0, i], 1.0)
                    change = energy.wcss * _change(means, loads, k, means, loads, a, b)
                    change += _penalty(limits, penalties, loads[k, 0], loads[k, 1], loads, a, b)
                if not count or change >= allowed:
                    skips[node] = visited // 4 if stage.hot else 0  # The search was expensive.
                    continue
                for i in range(count):
                    member = scratch[0, i]
                    add(means, loads, a, node_means, node_loads, member, -1.0)
                    add(means, loads, b, node_means, node_loads, member, 1.0)
                    labels[member], skips[member], moved = b, 0, True
                    for other in range(starts[member], starts[member + 1]):
                        zone = labels[neighbours[other]]
                        cut[0] += contacts[other] * ((zone == a) - (zone == b))
                        if skips[neighbours[other]] == NEVER:
                            skips[neighbours[other]] = 0
                break
            if tried == a:
                skips[node] = NEVER
