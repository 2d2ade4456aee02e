"""Runs units on a Dask cluster. It is imported only when one is asked for."""

from efsync.core.errors import UsageError

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise UsageError(
        f"--scheduler needs efsync's `dask` extra ({error}); in its checkout: pip install '.[dask]'"
    ) from None
