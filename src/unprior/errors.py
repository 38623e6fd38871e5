"""The error for a user's mistake."""

import re

_FLAG = re.compile(r"`[^`]*`|(?<!\S)--(no-)?([a-z][a-z-]*)")  # a quoted command keeps its flags


class UsageError(ValueError):
    """A mistake that the user can mend. The message is one line: the cause, then the fix.

    A message that names an option is written with its flag, as in `--max-tokens`.
    """

    keywords: frozenset[str] = frozenset()
    """The keywords of the study that was called. `str` writes these in place of their flags."""

    def __str__(self) -> str:
        def as_keyword(flag: re.Match[str]) -> str:
            name = (flag[2] or "").replace("-", "_")
            if name not in self.keywords:
                return flag[0]
            return f"`{name}=False`" if flag[1] else f"`{name}`"

        return _FLAG.sub(as_keyword, super().__str__())
