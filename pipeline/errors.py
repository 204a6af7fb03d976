"""The errors that users see. Each message is one line that names the cause."""


class InfusionError(Exception):
    """The work could not go on."""

    exit_code = 1


class UsageError(InfusionError):
    """A bad manifest, setting or model name, found before any work starts."""

    exit_code = 2


class BadInput(InfusionError):
    """One row's video or prompt can't be used, and trying again won't help."""


class StorageError(InfusionError):
    """Storage failed, even after retries. The input may be fine."""


class StorageFull(StorageError):
    """No row can succeed until there is room again."""
