"""Settings that a library takes only from the environment, and only as it starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def environment_defaults(variables: dict[str, str]) -> Iterator[None]:
    """Set, for the block alone, those of `variables` that the user has not set."""
    unset = variables.keys() - os.environ.keys()
    os.environ.update({name: variables[name] for name in unset})
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]
