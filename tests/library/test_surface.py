"""The names that programs rely on."""

import dataclasses
import inspect
import subprocess
import sys
from importlib import resources

import pytest
import typer

import efsync
from efsync.cli.app import build
from efsync.config.keywords import (
    CopyOptions,
    GcOptions,
    ListOptions,
    MoveOptions,
    RemoveOptions,
    ResumeOptions,
    VerifyOptions,
)
from efsync.config.options import FLAGS
from tests.support import trees

NAMES = """
    copy_from_command
    scan Scan move ls du rm history Estimate PastRun Listed Usage MoveResult RemoveResult UsageResult
    cat stat Details Version
    copy resume verify gc status forget Control __version__ Summary CopyResult VerifyResult GcResult
    EfsyncError UsageError FatalError SourceNotFoundError
    verify_against catalogues CatalogueStatus Pass
    Event Start Progress File Notice Failure Difference Upload Temporary JobStatus
    snapshots Snapshot SnapshotsResult Pack
"""
POSITIONAL = {"src", "dst", "paths", "into", "target", "targets"}
CONNECTION = """
    profile region endpoint_url no_sign_request ca_bundle no_verify_ssl request_payer transport timeout
    retry_for page_size state_dir verbose debug log_file
"""
VERIFYING = """
    processes threads bwlimit max_memory scheduler exclude exclude_from include files_from from0
    one_file_system follow_symlinks owner xattrs dir_markers source_profile source_region
    source_endpoint_url storage_options min_age max_age min_size max_size as_of manifest hash incremental
    usermap groupmap chown
"""
COPYING = """
    size_only checksum ignore_times update no_overwrite delete max_delete allow_empty_source force sparse
    fsync stage_dirs resume adopt dry_run storage_class sse sse_kms_key_id acl metadata tagging
    content_type content_encoding cache_control checksum_algorithm part_size multipart_threshold
    retry_failed backup_dir restore verify watch wait
"""
SUMMARY = "failed bytes seconds interrupted exit_code errors "


@pytest.fixture(scope="module")
def flags():
    """Each command's parameters."""
    commands = typer.main.get_command(build()).commands
    return {name: [each.name for each in command.params] for name, command in commands.items()}


def test_public_names():
    assert set(efsync.__all__) == set(dir(efsync)) == set(NAMES.split())
    assert all(getattr(efsync, name) for name in efsync.__all__)
    assert not hasattr(efsync, "run_job")
    assert issubclass(efsync.SourceNotFoundError, efsync.FatalError)
    assert issubclass(efsync.FatalError, efsync.EfsyncError)
    assert issubclass(efsync.UsageError, efsync.EfsyncError)


@pytest.mark.parametrize(
    ("result", "fields"),
    [
        (
            "CopyResult",
            "copied skipped deleted mended bytes_resumed unchecked dry_run unsupported pending pending_bytes"
            " verified",
        ),
        ("UsageResult", "files directories storage_classes"),
        ("RemoveResult", "deleted dry_run"),
        ("VerifyResult", "matched missing extra differing differences"),
        (
            "GcResult",
            "aborted removed kept monthly_cost dry_run uploads temporaries snapshots_dropped packs_removed "
            "early_deletion_fee packs",
        ),
        ("SnapshotsResult", "snapshots"),
    ],
)
def test_result_fields(result, fields):
    assert {field.name for field in dataclasses.fields(getattr(efsync, result))} == set(
        (SUMMARY + fields).split()
    )


@pytest.mark.parametrize(
    ("function", "declared", "names"),
    [
        ("copy", CopyOptions, CONNECTION + VERIFYING + COPYING),
        ("verify", VerifyOptions, CONNECTION + VERIFYING),
        ("gc", GcOptions, CONNECTION),
    ],
)
def test_keywords_are_the_command_s_flags(flags, function, declared, names):
    assert declared.__annotations__.keys() == set(names.split())
    named = inspect.signature(getattr(efsync, function)).parameters.keys() - {
        "on_event",
        "control",
        "options",
    }
    only_typed = {"json", "quiet", "always_on", "against", "from_command"}
    assert set(flags[function]) - only_typed - POSITIONAL == (named | set(names.split())) - POSITIONAL


@pytest.mark.parametrize(
    ("function", "declared"),
    [("move", MoveOptions), ("ls", ListOptions), ("du", ListOptions), ("rm", RemoveOptions)],
)
def test_the_other_commands_match_their_functions(flags, function, declared):
    keywords = (
        inspect.signature(getattr(efsync, function)).parameters.keys() | declared.__annotations__.keys()
    )
    only_typed = {"json", "quiet", "always_on", "long", "human", "yes"}
    assert (
        set(flags[function]) - only_typed - POSITIONAL
        == keywords - {"on_event", "control", "options"} - POSITIONAL
    )


def test_every_setting_has_a_keyword():
    assert ResumeOptions.__annotations__.keys() == FLAGS.keys()
    for name, kind in ResumeOptions.__annotations__.items():
        value = FLAGS[name].value
        assert value.only_type is None or kind in (value.only_type, value.only_type | None), name
        assert all(repr(choice) in str(kind) for choice in value.choices), name


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("copy", {"dryrun": True}, "did you mean 'dry_run'"),
        ("copy", {"delete": "no"}, "delete must be True or False"),
        ("copy", {"processes": 2.5}, "processes must be a whole number"),
        ("copy", {"max_delete": True}, "max_delete must be a whole number"),
        ("copy", {"storage_class": 7}, "storage_class must be a str"),
        ("copy", {"bwlimit": "fast"}, "bwlimit"),
        ("copy", {"min_size": "2M", "max_size": "1M"}, "--min-size is above --max-size"),
        ("copy", {"min_age": "9d", "max_age": "2d"}, "--min-age is above --max-age"),
        ("copy", {"retry_failed": True, "delete": True}, "cannot go with --delete"),
        ("copy", {"retry_failed": True, "files_from": ["a"]}, "cannot go with --files-from"),
        ("copy", {"overwrite": True}, "always replaces"),
        ("move", {"overwrite": True, "no_overwrite": True}, "contradict"),
        ("move", {"size_only": True}, "compares content before it removes"),
        ("move", {"follow_symlinks": True}, "outside SRC"),
        ("verify", {"delete": True}, "no option 'delete'"),
    ],
)
def test_bad_keywords_are_refused_before_anything_changes(tmp_path, function, options, message):
    src = trees.write(tmp_path / "src", {"a": b"a"})
    with pytest.raises(efsync.UsageError, match=message):
        getattr(efsync, function)(src, tmp_path / "dst", state_dir=tmp_path / "state", **options)
    assert list(tmp_path.iterdir()) == [src]


def test_importing_loads_nothing_heavy():
    program = "import sys; before = set(sys.modules); import efsync; print(*set(sys.modules) - before)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names} == {
        "efsync",
        "efsync.core",
        "efsync.core.errors",
        "efsync.version",
    }
    assert not loaded & {"sqlite3", "subprocess", "asyncio", "ssl"}


def test_the_package_is_marked_as_typed():
    assert (resources.files(efsync) / "py.typed").is_file()
