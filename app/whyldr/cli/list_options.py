"""Gives a command every field of `ListOptions` as an option."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, cast

import typer

from whyldr.lists.options import LIST_VALUED_OPTIONS, ListOptions

_TEXT_OPTIONS = ("boost_by", "scenario")


def add_list_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command takes them together, as its parameter `options`. None is unset, so a scenario's holds."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        given = {name: value for name in ListOptions.model_fields if (value := arguments.pop(name)) is not None}
        command(**arguments, options=ListOptions.parse(**given))

    parameters = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]
    for name, field in ListOptions.model_fields.items():
        flag, is_list = f"--{name.replace('_', '-')}", name in LIST_VALUED_OPTIONS
        flags = {"n": ["-n", flag], "exclude_seen": [f"{flag}/--include-seen"]}.get(name, [flag])
        value_type = (
            list[str] | None if is_list else str | None if name in _TEXT_OPTIONS else cast(Any, field.annotation) | None
        )
        annotation: Any = Annotated[value_type, typer.Option(*flags, help=field.description)]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
