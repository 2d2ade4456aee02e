"""A batch of files reads as the same files one by one would."""

import json
import re

import pytest

from efsync.call import Call
from efsync.cli.output import Output
from efsync.core.events import File, Files

BATCH = Files("copied", ["plain", "new\nline", "\udcff", 'a}, {"event": ', "ü"], [1, 2, 3, 4, 5])


def undated(text):
    return re.sub(r"\d{4}-[\d:.T-]+Z", "", text)


@pytest.mark.parametrize("flags", [{}, {"json": True}, {"dry_run": True}], ids=str)
def test_on_standard_output(capsys, flags):
    def shown(*events):
        output = Output(flags)
        for event in events:
            output(event)
        output.flush()
        return undated(capsys.readouterr().out).splitlines()

    lines = shown(BATCH, Files("copied", [], []))
    assert lines == shown(*BATCH.each()) and len(lines) == len(BATCH.paths)
    if flags.get("json"):
        assert [json.loads(line)["path"] for line in lines] == BATCH.paths


def test_in_the_log_and_for_a_program(tmp_path):
    heard = []
    for name, events in (("batch", [BATCH]), ("single", BATCH.each())):
        with Call({"log_file": tmp_path / name, "verbose": True}, heard.append) as call:
            for event in events:
                call.report.emit(event)
    assert undated((tmp_path / "batch").read_text()) == undated((tmp_path / "single").read_text())
    assert heard[:5] == heard[5:] and heard[0] == File("copied", "plain", 1)
