"""Joins the options that the journal stored for a job with those that are given now, which win."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from efsync.config.options import COMPARISON_RULES, Options, read_options

# Giving the first option also drops these stored ones, which would contradict or outrank it.
_DISPLACES = {
    **dict.fromkeys(COMPARISON_RULES, COMPARISON_RULES),
    "overwrite": ("no_overwrite",),
    "no_overwrite": ("overwrite",),
    "profile": ("no_sign_request",),
    "source_profile": ("no_sign_request",),
    "ca_bundle": ("no_verify_ssl",),
    "sse": ("sse_kms_key_id",),
}


def _upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Rewrites the values that an earlier release stored, and that a user could no longer give."""
    values = dict(stored)
    if values.get("transport") == "crt":
        del values["transport"]
    return values


def merge_options(stored: Mapping[str, Any], now: Options, to_bucket: bool) -> Options:
    """`to_bucket` says that the job's DST is in S3."""
    kept, given = _upgraded(stored), {name: getattr(now, name) for name in now.given}
    for name, value in given.items():
        keeps_key = name == "sse" and value.startswith("aws:kms")
        for other in _DISPLACES.get(name, ()) if value and not keeps_key else ():
            kept.pop(other, None)
        # A source bucket's profile, region and endpoint are stored under source_NAME, however they were
        # given. They are the source's own only if a destination bucket has different ones.
        if not to_bucket or stored.get(f"source_{name}") == stored.get(name):
            kept.pop(f"source_{name}", None)
    # The patterns are part of the job's identity, so they stay as they are, unchecked.
    patterns: dict[str, Any] = {name: tuple(kept.pop(name, ())) for name in ("exclude", "include")}
    return dataclasses.replace(read_options(kept), **(given | patterns))
