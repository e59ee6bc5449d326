"""What the peers are fitted on, and the validation split that tunes them. A score function maps user rows to scores."""

from functools import cache

import numpy as np
import optuna
from scipy.sparse import csr_matrix
from whyldr.learning import metrics, splits
from whyldr.linalg import sparse
from whyldr.metapath.enumeration import is_part_of_target, list_steps_from
from whyldr.tasks import ITEMS, get_tasks

BLOCK_ROW_COUNT = 1_000
MAX_RANDOM_LIST_COUNT, MAX_TEMPORAL_LIST_COUNT = 6_000, 3_000
HIDDEN_ITEM_SHARE = 0.2


class PeerData:
    """`candidates` are the rows of the only items that may be listed."""

    def __init__(self, graph, candidates=None):
        self.graph, self.task, self.candidates = graph, get_tasks(graph.schema)[ITEMS], candidates
        self.target = self.task.target
        self.pairs = csr_matrix(graph.get_step_matrix(self.target).sign())
        self.seen = csr_matrix(graph.get_step_matrix(self.task.seen) if self.task.seen else self.pairs.shape)
        self.events = splits.get_target_events(graph, self.task)

    def list_side_matrices(self, label):
        """The relations that lead from a type to anything but the target's other end."""
        other_label = self.target.end if label == self.target.start else self.target.start
        steps = [step for step in list_steps_from(self.graph.schema, label) if step.end != other_label]
        return [sparse.binarize(self.graph.get_step_matrix(step)) for step in steps]

    def compute_strengths(self):
        """log1p(weight / the user's mean), over the weighted relations from users to items."""
        total, schema = 0 * self.pairs, self.graph.schema
        for step in list_steps_from(schema, self.target.start):
            if step.end == self.target.end and step.hop:
                weights = self.graph.get_hop_events(step.hop).sum_pairs(self.pairs.shape[1], weighted=True)
                if np.ptp(weights.data) or not (step.union or is_part_of_target(step, schema)):
                    scales = np.diff(weights.indptr) * sparse.invert_values(sparse.sum_rows(weights))
                    total += csr_matrix(sparse.scale_rows(weights, scales)).log1p()
        return total

    def compute_decayed_pairs(self, half_life):
        """log2(1 + Σ 2^(−age / half-life)) over a pair's events. `half_life` is a share of the data's span."""
        timeline, events = self.graph.timeline, self.events
        ages = np.maximum(timeline.now - events["time"], 0) / timeline.span
        values = np.nan_to_num(np.exp2(-np.minimum(ages / half_life, 30))).astype(np.float32)  # no subnormal numbers
        return csr_matrix((values, (events.get_rows(), events.nodes)), self.pairs.shape).log1p() / np.float32(np.log(2))

    def rank_items(self, score_rows, rows):
        """rows × LIST_LENGTH item rows, best first."""
        columns, blocks = np.arange(self.pairs.shape[1]) if self.candidates is None else self.candidates, []
        for block in np.split(rows, range(BLOCK_ROW_COUNT, len(rows), BLOCK_ROW_COUNT)):
            costs = -np.asarray(score_rows(block), np.float32)
            costs[self.seen[block].nonzero()] = np.inf
            costs = costs if self.candidates is None else costs[:, columns]
            best = costs.argpartition(metrics.LIST_LENGTH - 1)[:, : metrics.LIST_LENGTH]
            blocks.append(columns[np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(), 1)])
        return np.concatenate(blocks).astype(np.int32)


class Validation:
    """The last tenth of the events; with no times, an eighth of the pairs; for new items, a fifth of the items."""

    def __init__(self, data, trial_count=None):
        graph, task, hidden_items, self.trial_count = data.graph, data.task, None, trial_count
        if data.candidates is None:
            split = next(splits.generate_splits(graph, task, 10**9, 0))
        else:
            items = np.random.default_rng(0).permutation(np.unique(data.pairs.indices))
            split = splits.hide_items(
                graph, task, hidden_items := np.sort(items[: int(HIDDEN_ITEM_SHARE * len(items))])
            )
        list_count = MAX_RANDOM_LIST_COUNT if split.kind == "random" else MAX_TEMPORAL_LIST_COUNT
        self.answers = splits.sample_rows(splits.remove_seen(split, task), list_count, 0)
        self.data, self.rows = PeerData(split.graph, hidden_items), splits.list_rows(self.answers)

    def compute_ndcg(self, score_rows):
        answers = self.answers[self.rows]
        hits = sparse.gather_entries(answers, self.data.rank_items(score_rows, self.rows)) > 0
        return metrics.compute_ndcg(hits, np.diff(answers.indptr)).mean()

    def cache_scores(self, score_rows):
        """For a search that only adds terms to these scores."""
        score_block = cache(lambda rows: score_rows(np.array(rows)))
        return lambda rows: score_block(tuple(rows.tolist()))

    def search_parameters(self, fit_scores, ranges, trial_count):
        """The best keywords of `fit_scores(data, ...)`, within logarithmic `ranges`."""

        def run_trial(trial):
            parameters = {name: trial.suggest_float(name, *bounds, log=True) for name, bounds in ranges.items()}
            return self.compute_ndcg(fit_scores(self.data, **parameters))

        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=max(3, trial_count // 4))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.optimize(run_trial, trial_count)
        return study.best_params
