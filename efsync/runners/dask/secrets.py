"""Refuses a job whose description, which goes through the scheduler to every worker, holds a secret."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from efsync.config.locations import URL, Location, mask_secrets
from efsync.config.options import Options
from efsync.core.errors import UsageError
from efsync.stores.fsspec.arguments import read_arguments

_SECRET_NAME = re.compile(r"pass|secret|token|key$|credential|auth|cookie|header|connection_string|sas", re.I)


def refuse_secrets(options: Options, locations: Iterable[Location]) -> None:
    hint = (
        "which efsync never sends to a cluster; give each worker its own, "
        "in its environment, its SSH keys or fsspec's configuration (~/.config/fsspec)"
    )
    for location in locations:
        if location.scheme == URL and mask_secrets(location.path) != location.path:
            raise UsageError(f"{location} holds a password or a query, {hint}")
    for name in _secret_names(read_arguments(options.storage_options)):
        raise UsageError(f"the storage option {name!r} may hold a secret, {hint}")


def _secret_names(given: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from _secret_names(value)
        is_setting = value is None or isinstance(value, bool) or value in ("anon", "cloud", "google_default")
        if (_SECRET_NAME.search(str(name)) and not is_setting) or mask_secrets(str(value)) != str(value):
            yield str(name)
