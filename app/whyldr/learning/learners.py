"""The ways to learn α from examples."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear, minimize_scalar, nnls
from scipy.special import log_softmax

from whyldr.learning import metrics
from whyldr.learning.examples import Examples

RESTART_COUNT = 5
MAX_FAILURES_PER_WEIGHT = 10  # trials with no gain, before the F-measure counts as converged
STEP_DEVIATION = 0.25
PENALTY = 0.03
VARIANCE_FLOOR = 0.2  # of the mean, so that a term that few lists have cannot get a large weight
PRIOR_LIST_COUNT = 5  # so that a few lists cannot make a large weight
CHUNK_LIST_COUNT = 256
MAX_NEWTON_STEPS = 40
MIN_CALIBRATION_LIST_COUNT = 50
LOGIT_SCALE_BOUNDS = 1, 200


def fit_hill_climbing(examples: Examples, seed: int, start: np.ndarray | None = None) -> np.ndarray:
    """The paper's learner: change one weight at random, keep the change if F rises, and restart once F converges."""
    random, count = np.random.default_rng(seed), examples.features.shape[1]
    features = np.ascontiguousarray(examples.features.transpose(1, 0, 2))

    def compute_f_measure(scores: np.ndarray) -> float:
        return metrics.compute_f_measure(examples.find_hits(scores), examples.relevant_counts)

    results = []
    for restart in range(RESTART_COUNT):
        weights: np.ndarray = random.uniform(0, 1, (count,)) if start is None or restart else start.copy()
        scores = examples.compute_scores(weights)
        best, failure_count = compute_f_measure(scores), 0
        while failure_count < MAX_FAILURES_PER_WEIGHT * count:
            index, failure_count = random.integers(count), failure_count + 1
            change = max(random.normal(0, STEP_DEVIATION), -weights[index])
            trial_scores = scores + np.float32(change) * features[index]
            if change and (value := compute_f_measure(trial_scores)) > best:
                weights[index] += change
                scores, best, failure_count = trial_scores, value, 0
        results.append((best, weights / (weights.sum() or 1)))
    return max(results, key=lambda result: result[0])[1]


@dataclass(frozen=True)
class SoftmaxFit:
    weights: np.ndarray
    hessian: np.ndarray  # of the loss there
    step_count: int


def fit_softmax(examples: Examples, signs: np.ndarray, start: np.ndarray | None = None) -> SoftmaxFit:
    """Newton's method on the cross-entropy of each list's held-out items, with a ridge on standardized weights.

    Each weight has the sign in `signs`, or is 0. A sign of 0 leaves it free.
    """
    lists = np.flatnonzero(examples.labels.any(axis=1))
    variances = examples.features[lists[:: len(lists) // 500 + 1]].var(axis=(0, 2), dtype=np.float64)
    penalty = (PENALTY + PRIOR_LIST_COUNT / len(lists)) * (variances + VARIANCE_FLOOR * variances.mean()) + 1e-6
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    weights = np.zeros(len(signs)) if start is None else start
    step, previous_loss = np.zeros(len(signs)), np.inf
    for step_count in range(1, MAX_NEWTON_STEPS + 1):  # noqa: B007
        loss, gradient, hessian = _compute_derivatives(examples, lists, weights)
        loss += float(penalty @ weights**2) / 2
        if loss > previous_loss:  # the last step overshot
            step = step / 2
            weights = weights - step
            continue
        gradient, hessian = gradient + penalty * weights, hessian + np.diag(penalty)
        step, previous_loss = _minimize_quadratic(hessian, hessian @ weights - gradient, bounds) - weights, loss
        weights = weights + step
        if -gradient @ step < 1e-3:
            break
    return SoftmaxFit(np.where(abs(weights) > 1e-9, weights, 0), hessian, step_count)


def fit_logit_scale(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """The factor on `scores` whose softmax gives the labeled items the most likelihood. None with too few lists.

    Both are lists × candidates, and a missing candidate has the score -inf.
    """
    scores, labels = scores[labels.any(axis=1)], labels[labels.any(axis=1)]

    def compute_loss(log_scale: float) -> float:
        return -float(log_softmax(scores * np.float32(np.exp(log_scale)), axis=1)[labels].sum(dtype=np.float64))

    if len(scores) < MIN_CALIBRATION_LIST_COUNT:
        return None
    result = minimize_scalar(compute_loss, bounds=np.log(LOGIT_SCALE_BOUNDS), options={"xatol": 0.01})
    return round(float(np.exp(result.x)), 2)


def fit_probabilities(examples: Examples) -> np.ndarray:
    """Nonnegative least squares on the labels, so that a score estimates a probability and is still a sum."""
    is_candidate = examples.offsets == 0
    features = examples.features.transpose(0, 2, 1)[is_candidate].astype(np.float64)
    return nnls(features, (examples.labels[is_candidate] > 0).astype(np.float64))[0]


def select_terms(
    fit: SoftmaxFit, signs: np.ndarray, min_gains: np.ndarray, negative_factor: float = 1
) -> tuple[list[int], np.ndarray]:
    """Drops terms in turn while one gains less than its minimum. Returns those left, and each one's gain in the loss.

    A negative weight must gain `negative_factor` times that. The loss is nearly quadratic, so a drop needs no
    new pass over the examples.
    """
    linear, gains, kept = fit.hessian @ fit.weights, np.zeros(len(signs)), np.flatnonzero(fit.weights).tolist()
    while kept:
        covariance = np.linalg.inv(fit.hessian[np.ix_(kept, kept)])
        weights = covariance @ linear[kept]
        gains[kept] = np.where(weights * signs[kept] < 0, 0, weights) ** 2 / (2 * covariance.diagonal())
        required = min_gains[kept] * np.where(weights < 0, negative_factor, 1)
        margins = np.divide(gains[kept], required, out=np.full(len(kept), np.inf), where=required > 0)
        worst = kept[margins.argmin()]
        if margins.min() >= 1 or len(kept) == 1:
            break
        kept.remove(worst)
    return sorted({*kept, *np.flatnonzero(min_gains == 0).tolist()}), gains


def fit_curves(examples: Examples, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term's weight and power. A term that counts dislikes stays linear."""
    powers = np.where(signs >= 0, choose_powers(examples, signs), 1)
    return fit_softmax(examples.apply_powers(powers), signs).weights, powers


def choose_powers(examples: Examples, signs: np.ndarray) -> np.ndarray:
    """Each term's power, from the weight that the fit gives to the derivative of s^power at 1."""
    scores, count = examples.features, len(signs)
    slopes = scores * np.log(abs(scores) + np.float32(1e-9))
    extended = replace(examples, features=np.concatenate([scores, slopes], axis=1))
    weights = fit_softmax(extended, np.append(signs, np.zeros(count))).weights
    best = 1 + np.divide(weights[count:], weights[:count], out=np.zeros(count), where=weights[:count] != 0)
    return np.select([best < 0.7, best > 1.4], [0.5, 2], 1)


def _minimize_quadratic(hessian: np.ndarray, linear: np.ndarray, bounds: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The x within `bounds` with the least x·hessian·x / 2 − linear·x."""
    upper = cholesky(hessian + 1e-6 * np.diag(hessian.diagonal()))  # the sums were in float32
    return lsq_linear(upper, solve_triangular(upper, linear, trans="T"), bounds, method="bvls").x


def _compute_derivatives(
    examples: Examples, lists: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    loss, gradient, hessian = 0.0, np.zeros(len(weights)), np.zeros((len(weights), len(weights)))
    for first in range(0, len(lists), CHUNK_LIST_COUNT):
        chunk = lists[first : first + CHUNK_LIST_COUNT]
        features, labels = examples.features[chunk], examples.labels[chunk].astype(np.float32)
        labels /= labels.sum(axis=1, keepdims=True)
        raw_scores = weights.astype(np.float32) @ features
        scores = raw_scores + examples.offsets[chunk]
        maxima = scores.max(axis=1, keepdims=True)
        probabilities = np.exp(scores - maxima)
        totals = probabilities.sum(axis=1, keepdims=True)
        probabilities /= totals
        loss += float((maxima + np.log(totals)).sum() - (raw_scores * labels).sum())
        means = features @ probabilities[:, :, None]
        gradient += (means - features @ labels[:, :, None]).sum(axis=(0, 2))
        features -= means
        features *= np.sqrt(probabilities)[:, None, :]
        hessian += (features @ features.transpose(0, 2, 1)).sum(axis=0, dtype=np.float64)
    return loss / len(lists), gradient / len(lists), hessian / len(lists)
