"""The base of every group of options, which are declared once for Python and the command line."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from unprior.errors import UsageError

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 200


def brief(value: object) -> str:
    """Return a wrong value as one short line for a message: it may be a whole table or model."""
    return type(value).__name__ if "\n" in repr(value) else _BRIEF.repr(value)


def one_or_more(given: Any) -> list[Any]:
    """Return a list of the things given, where one may stand alone. A table is one thing."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    return list(given) if is_list and not hasattr(given, "columns") else [given]


def _as_sequence(value: Any) -> Any:
    return [value] if isinstance(value, str) else () if value is None else value


Strings = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_as_sequence)]
"""Several strings, or one that is not to be taken letter by letter."""

ENCODING_HELP = "Text encoding of your files, if it is not UTF-8, UTF-16 or Windows-1252."
Encoding = Annotated[str | None, Field(description=ENCODING_HELP)]
UseChat = Annotated[bool, Field(description="Use the model's chat template, if it has one.")]


class Options(BaseModel):
    """Frozen and hashable. An unknown name or a bad value raises `UsageError`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise UsageError(describe(error, list(type(self).model_fields))) from None


Group = TypeVar("Group", bound=Options)


def merge_options(group: type[Group], options: object, keywords: Mapping[str, Any]) -> Group:
    """Return `options`, or the group's defaults for None, with the keywords applied and checked."""
    if options is None:
        return group(**keywords)
    if not isinstance(options, group):
        raise UsageError(
            f"options should be {group.__name__}, got {type(options).__name__}: "
            "give each option as a keyword argument"
        )
    chosen = {name: getattr(options, name) for name in options.model_fields_set}
    return type(options)(**chosen | dict(keywords)) if keywords else options


def split_keywords(keywords: Mapping[str, Any], *groups: type[Options]) -> list[dict[str, Any]]:
    """Return each group's keywords, for a study with several. A shared name goes to each."""
    known = list(dict.fromkeys(name for group in groups for name in group.model_fields))
    for name in keywords:
        if name not in known:
            raise UsageError(_unknown(name, known))
    return [
        {name: value for name, value in keywords.items() if name in group.model_fields}
        for group in groups
    ]


def describe(error: ValidationError, known: Sequence[str] = ()) -> str:
    return "; ".join(_describe(problem, known) for problem in error.errors())


def _describe(problem: Any, known: Sequence[str]) -> str:
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    name = problem["loc"][0] if problem["loc"] else "a value"
    if problem["type"] == "extra_forbidden":
        return _unknown(name, known)
    if problem["type"] == "missing":
        return f"{name} is required"
    rule = problem["msg"].removeprefix("Input ").removeprefix("String ").split(", unable to")[0]
    return f"{name} {rule}, got {brief(problem['input'])}"


def _unknown(name: str, known: Sequence[str]) -> str:
    return f"unknown option {name!r}: choose from {', '.join(known)}"
