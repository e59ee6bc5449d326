"""Versions, comparisons and the store's status as text. Each function takes what `--json` prints."""

from datetime import datetime
from typing import Any

from whyldr.cli.data import format_counts
from whyldr.cli.terminal import escape_controls, format_table

NO_MODEL = "There is no model yet. Run `whyldr train`."
_SPLIT_NOTES = {"date": " of what came after a date", "last visit": " of each user's last visit"}
_BASELINES = {"popular_ndcg": "popularity's", "session_knn_ndcg": "session kNN's"}
_COMPARISON_COLUMNS = {
    "ndcg": "NDCG@10",
    "precision": "Precision@10",
    "recall": "Recall@10",
    "coverage": "Coverage",
    "popularity_bias": "Popularity bias",
}


def format_version(model: dict[str, Any]) -> str:
    state = "active" if model["activated"] else "saved but not active"
    details = [_get_preset(model), f"{len(model['weights'])} components", _format_time(model["created"])]
    lines = [f"Model {model['version']} is {state} ({', '.join(filter(None, details))})."]
    for task, figures in model["figures"].items():
        baselines = " and ".join(f"{name} {figures[key]:.3f}" for key, name in _BASELINES.items() if figures[key])
        lines.append(
            f"Validation NDCG@10 for {task}: {figures['ndcg']:.3f}{baselines and f', against {baselines}'}, "
            f"on {figures['lists']:,} lists{_SPLIT_NOTES.get(figures['split'], '')}."
        )
    if model["by_hand"]:
        lines.append(
            "The weights are manual. Training keeps them and their components, until `whyldr train --clear-weights`."
        )
    elif "items" not in model["figures"]:
        lines.append("The data is too small to learn from: equal weights.")
    return "\n".join(lines)


def format_next_steps(version: int) -> str:
    return f"Measure it with `whyldr models compare {version}`, and use it with `whyldr models activate {version}`."


def format_versions(listing: dict[str, Any]) -> str:
    def get_state(model: dict[str, Any]) -> str:
        if model["version"] == listing["active"]:
            return "active"
        return "was active" if model["activated"] else "rejected" if model["rejection"] else "not activated"

    rows = [
        (
            *(str(model["version"]), get_state(model), _format_time(model["created"]), model["cause"]),
            *(model["based_on"], _get_preset(model), "manual" if model["by_hand"] else "learned"),
            *(len(model["weights"]), model["figures"].get("items", {}).get("ndcg")),
        )
        for model in listing["models"]
    ]
    headers = ["Version", "State", "Created", "Cause", "Based on", "Preset", "α", "Components", "Validation NDCG@10"]
    return format_table(headers, rows) if rows else NO_MODEL


def format_comparison(comparison: dict[str, Any]) -> str:
    rows = [(str(model["version"]), *(model[name] for name in _COMPARISON_COLUMNS)) for model in comparison["models"]]
    verdict = f"Version {comparison['worse']} is" if comparison["worse"] else "Neither version is"
    return (
        f"{format_table(['Version', *_COMPARISON_COLUMNS.values()], rows)}\n\n"
        f"Measured on {comparison['lists']:,} held-out lists{_SPLIT_NOTES.get(comparison['split'], '')}. "
        f"The versions' lists overlap by {comparison['overlap']:.0%}.\n"
        "Popularity bias is the share of listed items that are in the most popular tenth. "
        f"For the held-out events it is {comparison['held_out_popularity_bias']:.4f}.\n"
        f"{verdict} clearly worse. "
        f"The standard error of the NDCG@10 difference is {comparison['standard_error']:.4f}."
    )


def format_status(status: dict[str, Any]) -> str:
    lines = [format_counts(status) + "\n" if status["nodes"] else "There is no data yet. Run `whyldr load`."]
    lines += [f"The load of {escape_controls(source)} has not finished." for source in status["loading"]]
    lines.append(format_version(status["model"]) if status["model"] else NO_MODEL)
    if rejected := status["rejected"]:
        lines.append(f"Automatic retraining made model {rejected['version']}, which was not activated.")
        lines += [rejected["rejection"], format_next_steps(rejected["version"])]
        lines.append(
            f"Unless a later training is activated first, it replaces the active model on "
            f"{_format_time(status['rejection_deadline'])}, so that deleted data does not outlast WHYLDR_KEEP_DAYS."
        )
    if status["changed_rows"]:
        lines.append(f"{status['changed_rows']:,} rows have changed since the active model was trained.")
    lines += map(escape_controls, filter(None, [status["target_problem"], *status["scenario_problems"]]))
    if status["neo4j"] is None:
        return "\n".join([*lines, "Neo4j is not running."])
    lines.append("Neo4j is running at {uri}, and its Browser at {browser}".format(**status["neo4j"]))
    if status["idle_seconds"] is not None:
        lines.append(f"It stops {status['idle_seconds']:g} s after the last command ends, or on `whyldr db down`.")
    return "\n".join(lines)


def _get_preset(model: dict[str, Any]) -> str | None:
    """None under manual weights for items, whose components no preset chose."""
    return None if model["by_hand"] and "items" not in model["figures"] else model["preset"]


def _format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")
