"""Turns what users typed into models, or into a message that says what to change."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tqdist.errors import RequestError, suggest

M = TypeVar("M", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Refuses a key that is written twice, where PyYAML would silently take the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ValueError(f"line {key.start_mark.line + 1} repeats {key.value!r}.")
                seen.add(key.value)
        return node


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Return a YAML document, or raise RequestError that says where it is wrong."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise RequestError(f"{origin} is not valid YAML: {error}") from None


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """Turn each `STEP.PARAM=VALUE` into a key and its YAML value."""
    pairs = [setting.partition("=") for setting in settings]
    for key, equals, _ in pairs:
        if not equals:
            raise RequestError(f"--set {key} has no value. Write --set STEP.PARAM=VALUE.")
    return {key.strip(): _setting(key, value) for key, _, value in pairs}


def _setting(key: str, value: str) -> Any:
    try:
        return parse_yaml(value, f"--set {key}")
    except RequestError as error:
        hint = f"If it is text, give it inner quotes: --set \"{key}='{value}'\""
        raise RequestError(f"{error}\n{hint}") from None


def validated(
    model: type[M], values: Mapping[str, Any], subject: str, flags: Mapping[str, str] | None = None
) -> M:
    """Return a model, or raise RequestError that names each wrong value of `subject`.

    `flags` says how the user spelled the fields, if they came from the command line.
    """
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        # A value that fits no member of a union is reported once, not once per member.
        first = {problem["loc"][:1]: problem for problem in reversed(error.errors())}
        lines = (_explain(model, each, subject, flags or {}) for each in reversed(first.values()))
        raise RequestError("\n".join(lines)) from None


def _explain(
    model: type[BaseModel], problem: ErrorDetails, subject: str, flags: Mapping[str, str]
) -> str:
    key = str(problem["loc"][0]) if problem["loc"] else ""
    message = problem["msg"].removeprefix("Value error, ")
    if not key:
        return f"{subject}: {message}"
    if key not in model.model_fields:
        return f"{subject} has no parameter {key!r}. {suggest(key, model.model_fields)}"
    name = flags.get(key, f"{subject}.{key}")
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return f"{name} must be set. {model.model_fields[key].description or ''}".strip()
    given = problem["input"]
    if problem["type"] in ("tuple_type", "list_type") and given and isinstance(given, str | int):
        message = f"Give a list, such as [{given}]"
    shown = f" {given!r}" if isinstance(given, str | int | float | None) else " as given"
    return f"{name} cannot be{shown}. {message.rstrip('.')}."
