"""Fixtures and rules that hold for the whole suite."""

import os
import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from efsync import native  # noqa: E402
from tests.support.command import Command  # noqa: E402  (imported after the rewrite is registered)

pytest_plugins = ["tests.support.servers", "tests.support.proxy", "tests.support.buckets"]

CHOOSING_FIXTURES = {"data_path", "extension", "transport"}
# These go through the library, or are the only tests of an optional dependency.
REPEATED = (
    "tests/library/",
    "tests/other_stores/",
    "tests/cluster/test_scenarios",
    "tests/bench/test_figures",
)
NOT_REPEATED = (
    # These choose their paths themselves.
    *("tests/native/", "tests/proofs/"),
    # The subject of these is the same code on both paths.
    *("tests/bench/", "tests/cluster/", "tests/doctor/", "tests/manual/"),
    *(f"tests/filesystem/test_{name}.py" for name in ("command_line", "gc", "jobs", "output")),
)


def pytest_sessionstart():
    """Under nohup or `&`, commands would inherit an ignored signal. A handler is not passed on to them."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def efsync(tmp_path_factory):
    """The installed command, with a home and a journal of its own."""
    with Command(tmp_path_factory.mktemp("home")) as command:
        if not native.AVAILABLE:
            command.env["EFSYNC_PURE_PYTHON"] = "1"
        yield command


@pytest.fixture
def extension():
    """For a test of the native path alone."""
    if not native.AVAILABLE:
        pytest.skip(native.NOTE)


@pytest.fixture(params=["native", "python"])
def data_path(request, efsync, monkeypatch):
    """Runs a test on each of the two paths, in the `efsync` command and in this process."""
    if request.param == "native":
        request.getfixturevalue("extension")
    else:
        efsync.env["EFSYNC_PURE_PYTHON"] = "1"
        monkeypatch.setattr(native, "AVAILABLE", False)
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that take whichever path is installed, and so say more when run on the other too."""
    for item in items:
        runs_command = "efsync" in item.fixturenames and not item.nodeid.startswith(NOT_REPEATED)
        chooses_path = CHOOSING_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("skipif")
        if (runs_command or item.nodeid.startswith(REPEATED)) and not chooses_path:
            item.add_marker(pytest.mark.one_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    """CI installs everything the tests need, so a skip there would hide a hole."""
    if report.skipped and os.environ.get("EFSYNC_TEST_NO_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"skipped although EFSYNC_TEST_NO_SKIPS=1: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable():
    """A report that names a file which is not UTF-8 would otherwise crash its xdist worker."""
    return _encodable((yield))


def _encodable(value):
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_encodable, value))
    return value
