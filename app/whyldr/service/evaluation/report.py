"""An evaluation as one self-contained page."""

import math
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from whyldr.tasks import TAGS, USERS, VISIT

TASK_TITLES = {VISIT: "The next item of a visit", TAGS: "Tags for a user and an item", USERS: "People to follow"}
TITLES = {"auto": "Default (auto)", "hm": "HM", "h": "H", "popular": "Popular"}


def render_report(figures: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("whyldr.service.evaluation", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    curves = [*figures["models"].values(), *figures["components"].values()]
    axes = {name: _list_ticks(max(max(curve[name]) for curve in curves)) for name in ("recall", "precision")}
    return environment.get_template("report.html").render(
        figures=figures, titles=TITLES, task_titles=TASK_TITLES, axes=axes
    )


def _list_ticks(largest: float) -> list[float]:
    """About six round values from 0."""
    step = next(step for step in (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2) if largest / step <= 7)
    return [round(step * index, 3) for index in range(max(math.ceil(largest / step), 1) + 1)]
