class UsageError(ValueError):
    """A mistake that the user can mend. The message is one line: the cause, then the fix."""
