"""YAML as plain lists, mappings and text, within limits on nesting and on what aliases unfold."""

from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH
from unprior.inputs.tables.json import with_repeats
from unprior.inputs.tables.row import too_deep_error

MAX_ALIASED = 10_000_000  # characters
_NULLS = {"", "~", "null", "Null", "NULL"}


def yaml_documents(text: str, path: Path) -> list[Any]:
    """Parse each document. Scalars such as `no` and `007` stay text, and tags build nothing."""
    text = text.replace("\xa0", " ")  # after a colon or as indentation, in text from the web
    try:
        return list(yaml.load_all(text, _TextLoader))
    except UsageError as error:
        raise UsageError(f"{path}, {error}") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise UsageError(
            f"{place}: not valid YAML ({cause}); check the indentation, "
            "and put quotes around text that holds a colon or starts with *"
        ) from None


class _TextLoader(Composer, yaml.CBaseLoader):
    """PyYAML's text-only loader, with its Python composer: the one in C has no limit on depth."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        Composer.__init__(self)
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # characters and levels, unfolded
        self._depth = self._aliased = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        if self._depth > MAX_DEPTH:
            raise too_deep_error(_line(event))
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML lets a name be used again
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(node, event)
        elif isinstance(node, yaml.ScalarNode):
            self._extents[node] = 1 + len(node.value), 0
        else:
            children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            sizes, levels = zip((1, -1), *map(self._extents.__getitem__, children), strict=True)
            self._extents[node] = sum(sizes), 1 + max(levels)
        return node

    def _count_alias(self, node: yaml.Node, event: yaml.AliasEvent) -> None:
        if node not in self._extents:
            raise UsageError(f"{_line(event)}: *{event.anchor} refers to no finished anchor")
        size, levels = self._extents[node]
        if self._depth + levels > MAX_DEPTH:
            raise too_deep_error(_line(event))
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise UsageError(
                f"{_line(event)}: aliases unfold to over {MAX_ALIASED:,} characters; use fewer"
            )

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """Merge `<<`, and keep each value of a repeated key, where PyYAML would keep the last."""
        own: list[tuple[str, Any]] = []
        merged: list[Any] = []
        for (key, value), (key_node, value_node) in zip(
            self.construct_pairs(node), node.value, strict=True
        ):
            if not isinstance(key, str):
                raise UsageError(f"{_line(key_node)}: a key is a list or a mapping; quote it")
            if isinstance(value, str) and not value_node.style and value in _NULLS:
                value = ""
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
            else:
                own.append((key, value))
        sources = (each for each in reversed(merged) if isinstance(each, dict))
        return {key: value for each in sources for key, value in each.items()} | with_repeats(own)


def _line(part: Any) -> str:
    return f"line {part.start_mark.line + 1}"
