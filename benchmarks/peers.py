"""The peers. Each is tuned on a `Validation`, and gives a function from `PeerData` to a score function."""

import logging
from functools import partial

import numpy as np
import optuna
from fastprogress import fastprogress
from irspack import Evaluator, IALSRecommender, RP3betaRecommender
from scipy import linalg
from scipy.sparse import block_array, csr_matrix, diags, hstack, vstack
from whyldr.machine import CORES

SILENT_LOGGER = logging.getLogger("peers")
SILENT_LOGGER.disabled = fastprogress.NO_BAR = True
optuna.logging.set_verbosity(optuna.logging.ERROR)

# Narrower than irspack's ranges, and validated less often, so that few trials come close to a long search.
IALS_SEARCH = {
    "validate_epoch": 4,
    "max_epoch": 8,
    "nu": 0,  # a penalty that does not grow with the catalogue, so that one range suits every task
    "parameter_suggest_function": lambda trial: {
        "n_components": trial.suggest_int("n_components", 48, 256, log=True),
        "alpha0": trial.suggest_float("alpha0", 0.005, 0.2, log=True),
        "reg": trial.suggest_float("reg", 1, 12, log=True),
    },
}
TERM_RANGES = {
    "own_weight": (0.003, 10),
    "own_half_life": (0.03, 3),
    "trending_weight": (0.003, 3),
    "trending_half_life": (0.005, 0.2),
}
TERM_TRIAL_COUNT = 30


def tune_irspack(
    validation, recommender_class, trial_count, build_matrix=lambda data: data.pairs, ranges=None, **options
):
    """irspack's own search, with its pruning and early stopping. `ranges` are of `build_matrix`'s keywords."""
    (user_count, item_count), ranges = validation.answers.shape, ranges or {}
    width = build_matrix(validation.data, **dict.fromkeys(ranges, 1.0)).shape[1]

    def widen_matrix(pairs):
        return csr_matrix((pairs.data, pairs.indices, pairs.indptr), (user_count, width))

    def suggest_matrix(trial):
        parameters = {name: trial.suggest_float(name, *bounds, log=True) for name, bounds in ranges.items()}
        return build_matrix(validation.data, **parameters)

    evaluator = Evaluator(
        widen_matrix(validation.answers),
        cutoff=10,
        n_threads=CORES,
        recommendable_items=list(range(item_count)),
        masked_interactions=widen_matrix(validation.data.seen),
    )
    search = {"n_trials": validation.trial_count or trial_count, "tuning_random_seed": 0, "logger": SILENT_LOGGER}
    best, _ = recommender_class.tune(
        None, evaluator, data_suggest_function=suggest_matrix, n_threads=CORES, **search, **options
    )
    best |= {"nu": options["nu"]} if "nu" in options else {}
    matrix_parameters = {name: best.pop(name) for name in ranges}

    def fit_scores(data):
        model = recommender_class(build_matrix(data, **matrix_parameters), **best).learn()
        return lambda rows: model.get_score(rows)[:, :item_count]

    return fit_scores


def tune_parameters(validation, fit_scores, ranges, trial_count):
    return partial(
        fit_scores, **validation.search_parameters(fit_scores, ranges, validation.trial_count or trial_count)
    )


def tune_added_terms(validation, fit_scores, add_terms, ranges, trial_count):
    """`add_terms(score_rows, data, ...)` gives a score function. The base model is fitted once for the search."""
    base_scores = validation.cache_scores(fit_scores(validation.data))
    parameters = validation.search_parameters(partial(add_terms, base_scores), ranges, trial_count)
    return lambda data: add_terms(fit_scores(data), data, **parameters)


def add_strengths(score_rows, data, weight):
    strengths = weight * data.compute_strengths()
    return lambda rows: score_rows(rows) + strengths[rows].toarray()


def add_own_and_trending(score_rows, data, own_weight, own_half_life, trending_weight, trending_half_life):
    own = own_weight * data.compute_decayed_pairs(own_half_life)
    trending = np.asarray(data.compute_decayed_pairs(trending_half_life).sum(axis=0))
    trending *= trending_weight / trending.max()

    def score_with_terms(rows):
        scores = score_rows(rows)
        return scores / np.maximum(abs(scores).max(axis=1, keepdims=True), 1e-9) + own[rows].toarray() + trending

    return score_with_terms


def invert_gram_matrix(matrix, penalty):
    """(matrix · matrixᵀ + penalty · I)⁻¹."""
    gram = (matrix @ matrix.T).toarray()
    gram[np.diag_indices_from(gram)] += penalty
    return linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")


def fit_ease(pairs, penalty):
    """Exact. With fewer users than items, Woodbury's identity makes it many times faster than irspack's."""
    if pairs.shape[0] < pairs.shape[1]:
        product = (pairs.T @ invert_gram_matrix(pairs, penalty)).T
        diagonal = (1 - np.asarray(pairs.multiply(product).sum(axis=0))) / penalty
        return lambda rows: pairs[rows].toarray() - product[rows] / diagonal
    inverse = np.ascontiguousarray(invert_gram_matrix(pairs.T, penalty))
    return lambda rows: pairs[rows].toarray() - pairs[rows] @ inverse / inverse.diagonal()


def fit_content_ridge(data, penalty):
    """Kernel ridge from the items' TF-IDF profiles to their users. Only the candidates get scores."""
    features = csr_matrix(hstack(data.list_side_matrices(data.target.end)))
    features = features @ diags(np.log(features.shape[0] / np.maximum(features.getnnz(axis=0), 1)))
    norms = np.sqrt(np.asarray(features.power(2).sum(axis=1)).ravel())
    features = csr_matrix(diags(1 / np.maximum(norms, 1e-9)) @ features, dtype=np.float32)
    warm_items = np.unique(data.pairs.indices)
    similarities = (features[warm_items] @ features[data.candidates].T).toarray()
    weights = invert_gram_matrix(features[warm_items], penalty) @ similarities

    def score_rows(rows):
        scores = np.zeros((len(rows), data.pairs.shape[1]), np.float32)
        scores[:, data.candidates] = data.pairs[rows][:, warm_items] @ weights
        return scores

    return score_rows


def tune_ials(validation):
    return tune_irspack(validation, IALSRecommender, 12, **IALS_SEARCH)


def tune_ials_with_side_data(validation):
    """Other relations stacked beside and below the pairs, weights as confidence, and a boost for the user's own."""

    def build_matrix(data, user_side_weight, item_side_weight, strength_weight):
        user_count, item_count = data.pairs.shape
        user_side = hstack([csr_matrix((user_count, 1)), *data.list_side_matrices(data.target.start)])
        item_side = vstack(
            [csr_matrix((1, item_count)), *(matrix.T for matrix in data.list_side_matrices(data.target.end))]
        )
        pairs = data.pairs + strength_weight * data.compute_strengths()
        return csr_matrix(block_array([[pairs, user_side * user_side_weight], [item_side * item_side_weight, None]]))

    ranges = dict.fromkeys(("user_side_weight", "item_side_weight", "strength_weight"), (0.02, 3))
    fit_scores = tune_irspack(validation, IALSRecommender, 12, build_matrix, ranges, **IALS_SEARCH)
    return tune_added_terms(validation, fit_scores, add_strengths, {"weight": (0.01, 3.2)}, 8)


def tune_rp3beta(validation):
    return tune_irspack(validation, RP3betaRecommender, 8)


def tune_ease(validation):
    return tune_parameters(validation, lambda data, penalty: fit_ease(data.pairs, penalty), {"penalty": (30, 300)}, 4)


def tune_decayed_ials(validation):
    def build_matrix(data, half_life, confidence):
        return confidence * data.compute_decayed_pairs(half_life)

    ranges = {"half_life": (0.01, 1), "confidence": (0.3, 5)}
    fit_scores = tune_irspack(validation, IALSRecommender, 12, build_matrix, ranges, **IALS_SEARCH)
    return tune_added_terms(validation, fit_scores, add_own_and_trending, TERM_RANGES, TERM_TRIAL_COUNT)


def tune_decayed_ease(validation):
    def fit_decayed_ease(data, half_life, penalty):
        return fit_ease(data.compute_decayed_pairs(half_life), penalty)

    fit_scores = tune_parameters(validation, fit_decayed_ease, {"half_life": (0.01, 1), "penalty": (10, 1_000)}, 8)
    return tune_added_terms(validation, fit_scores, add_own_and_trending, TERM_RANGES, TERM_TRIAL_COUNT)


def tune_content_ridge(validation):
    return tune_parameters(validation, fit_content_ridge, {"penalty": (0.5, 10)}, 4)


def select_peers(data):
    """By name, those that suit the task."""
    if data.candidates is not None:
        return {"content ridge": tune_content_ridge}
    if data.graph.timeline.span:
        return {"decayed iALS": tune_decayed_ials, "decayed EASE": tune_decayed_ease}
    return {
        "iALS": tune_ials,
        "iALS with side data": tune_ials_with_side_data,
        "EASE": tune_ease,
        "RP3beta": tune_rp3beta,
    }
