"""What each part of the default model earns, on validation data only. No Neo4j.

Half of the lists learn α, and the other half judge it. Every variant ranks the whole model's shortlists, so the
loss from a part that retrieves candidates is understated.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import whyldr
from scipy.stats import spearmanr
from whyldr.components.base import is_content_step
from whyldr.components.repeats import OwnItemComponent
from whyldr.learning import learners, presets, splits
from whyldr.learning.discovery import discover_components
from whyldr.learning.examples import Examples, collect_examples, concatenate_examples
from whyldr.learning.path_statistics import measure_path
from whyldr.learning.training import MIN_GAIN, TaskTraining
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.model.fitting import fit_fallback, fit_term
from whyldr.model.records import TrainingConfig
from whyldr.schema.schema import CO_OCCURS, HAS_WORD, NEAR, NEXT
from whyldr.scoring.blend import Blend
from whyldr.tasks import ITEMS, get_tasks

from benchmarks import common

LIST_COUNT = 4_000
LIMIT_MULTIPLIER = 4


def run_suite(options):
    learner_times = []
    for task_directory in common.list_task_directories(options, common.TEMPORAL_TASKS + common.RANDOM_TASKS):
        graph = whyldr.read_dataset(task_directory / "dataset.toml")
        task = get_tasks(graph.schema)[ITEMS]
        with limit_blas_threads():
            validation = list(splits.generate_splits(graph, task, LIST_COUNT, 0))
            print(f"\n{task_directory.name}, held out by: {validation[0].kind}")
            collect = partial(_collect_examples, validation, task)
            _ablate_components(graph, task, collect)
            if not graph.timeline.span:
                learner_times.append(_compare_learners(graph, collect))
    if learner_times:
        hill_climbing_time, hm_time, h_time = np.sum(learner_times, axis=0)
        common.print_ratio("The softmax learner on HM, against hill climbing", hill_climbing_time, hm_time, 10)
        common.print_ratio("The softmax learner on HM, against itself on H", h_time, hm_time, 1 / 2)


def _collect_examples(validation, task, components, weights):
    parts = []
    for split in validation:
        pairs = zip(components, weights, strict=True)
        terms = [replace(fit_term(split.graph, component), alpha=alpha) for component, alpha in pairs]
        answers = splits.sample_rows(splits.remove_seen(split, task), LIST_COUNT, 0)
        blend = Blend(split.graph, task, terms, fit_fallback(split.graph, task))
        parts.append(collect_examples(replace(split, answers=answers), blend, 0))
    return concatenate_examples(parts)


def _split_halves(examples):
    return [Examples(*(column[half::2].copy() for column in vars(examples).values())) for half in (0, 1)]


def _compute_ndcg(examples, signs):
    training, judged = _split_halves(examples)
    return judged.compute_ndcg(learners.fit_softmax(training, signs).weights)


def _list_parts(component, task, schema):
    """The names of the parts of the model that `component` belongs to."""
    steps = [step for path in (component.parse_path(schema), *component.parse_profiles(schema)) for step in path]
    relation_types = {hop.relation.type for step in steps for route in step.routes for hop in route}
    is_own = isinstance(component, OwnItemComponent) or (component.method == "walk" and steps == [task.target])
    memberships = {
        f"the method {component.method}": True,
        "everything that needs times": component.needs_times(schema),
        "decayed evidence": component.half_life and component.method != "trending",
        "repeats and own items": is_own,
        "all relations from order": relation_types & {NEXT, CO_OCCURS, NEAR},
        NEXT: NEXT in relation_types,
        CO_OCCURS: CO_OCCURS in relation_types,
        f"the longer paths over {NEAR}": NEAR in relation_types,
        # A joint component reads these beside the target, and stays.
        "walks and neighbors over words": HAS_WORD in relation_types and not component.is_joint,
        "walks and neighbors over content": not component.is_joint
        and any(step.start == task.target.end and is_content_step(step, schema) for step in steps),
    }
    return [name for name, is_member in memberships.items() if is_member]


def _ablate_components(graph, task, collect):
    components = discover_components(graph, task, TrainingConfig().budget).components
    signs = TaskTraining(graph, task, TrainingConfig())._get_signs(components, LIST_COUNT)
    # Learned weights choose better shortlists than equal ones.
    weights = learners.fit_softmax(_split_halves(collect(components, np.ones(len(signs))))[0], signs).weights
    linear = collect(components, weights)
    powers = learners.choose_powers(_split_halves(linear)[0], signs)
    examples = linear.apply_powers(powers)
    fit = learners.fit_softmax(_split_halves(examples)[0], signs)
    selected = learners.select_terms(fit, signs, np.full(len(signs), MIN_GAIN))[0]
    variants = {f"all {len(components)} components": range(len(components)), f"the {len(selected)} selected": selected}
    parts = [_list_parts(component, task, graph.schema) for component in components]
    for name in sorted(set().union(*parts)):
        variants[f"without {name}"] = [index for index, names in enumerate(parts) if name not in names]
    for name, indices in variants.items():
        print(f"  {name}: {_compute_ndcg(examples.select_terms(indices), signs[indices]):.4f}")
    print(f"  without curves: {_compute_ndcg(linear, signs):.4f}")
    for multiplier in (1, LIMIT_MULTIPLIER):
        widened = collect(
            [_multiply_limits(components[index], multiplier) for index in selected], fit.weights[selected]
        )
        ndcg = _compute_ndcg(widened.apply_powers(powers[selected]), signs[selected])
        print(f"  the selected, on their own shortlists, with {multiplier}× their pruning limits: {ndcg:.4f}")
    entropies = [measure_path(graph, component.parse_path(graph.schema)).entropy for component in components]
    correlation = spearmanr(entropies, abs(fit.weights))
    print(f"  Spearman's rho of entropy and |α|: {correlation.statistic:+.2f} (p = {correlation.pvalue:.2f})")


def _multiply_limits(component, multiplier):
    return component.model_copy(
        update={name: value * multiplier for name, value in component if name.endswith("_limit")}
    )


def _compare_learners(graph, collect):
    """On the paper's hybrid. Returns the seconds of hill climbing on HM, and of softmax on HM and on H."""
    components = presets.list_preset_components("hm", graph.schema)
    ones = np.ones(len(components))
    training, judged = _split_halves(collect(components, ones))
    start = np.array([1 - measure_path(graph, component.parse_path(graph.schema)).entropy for component in components])
    weights_by_learner = {
        "softmax": learners.fit_softmax(training, ones).weights,
        "hill climbing": learners.fit_hill_climbing(training, 0),
        "hill climbing from entropy": learners.fit_hill_climbing(training, 0, start),
        "1 - entropy as α": start,
        "equal α": ones,
    }
    for name, weights in weights_by_learner.items():
        print(f"  HM, {name}: {judged.compute_ndcg(weights):.4f}")
    step_counts = [learners.fit_softmax(training, ones, initial).step_count for initial in (None, start)]
    print("  HM, Newton's steps from 0 and from entropy: {} and {}".format(*step_counts))
    h_indices = range(len(presets.list_preset_components("h", graph.schema)))
    fits = [
        partial(learners.fit_hill_climbing, training, 0),
        partial(learners.fit_softmax, training, ones),
        partial(learners.fit_softmax, training.select_terms(h_indices), ones[h_indices]),
    ]
    return common.time_interleaved(fits, 3)
