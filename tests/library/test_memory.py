"""Workers hardly ever run the garbage collector, so a reference cycle makes memory grow with the tree."""

import subprocess
import sys

from tests.support import trees

WATCHED = """
import gc
from efsync.work import execute as module

def execute(context, unit, original=module.execute):
    outcome = original(context, unit)
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    cycles = {type(item).__name__ for item in gc.garbage if type(item).__module__.startswith("efsync")}
    with open("cycles", "a") as found:
        print(sorted(cycles), file=found)
    return outcome

module.execute = execute
from efsync.cli.main import main
main()
"""


def test_a_unit_leaves_no_reference_cycle(tmp_path):
    src = trees.write(tmp_path / "src", {f"d{number}/f": "x" for number in range(5)})
    command = [sys.executable, "-c", WATCHED, "copy", src, tmp_path / "dst", "-q", "--delete", "-P2"]
    command += ["--state-dir", tmp_path / "state", "--log-file", tmp_path / "log"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert set((tmp_path / "cycles").read_text().splitlines()) == {"[]"}
