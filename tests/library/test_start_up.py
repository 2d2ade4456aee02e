"""Imports are most of a short run's time, so the copy of one file must not load what it does not use."""

from tests.support import trees

UNUSED = """
    boto3 botocore awscrt fsspec distributed tqdm rich platformdirs asyncio ssl socket logging csv tempfile
    concurrent multiprocessing xml email mimetypes tarfile decimal random
    efsync.bench efsync.doctor efsync.housekeeping efsync.stores.s3 efsync.stores.fsspec efsync.stores.pack
    efsync.runners.dask efsync.runners.local.processes efsync.core.logfile efsync.engine.manifest
    efsync.engine.resume efsync.engine.streams efsync.engine.survey efsync.engine.watch efsync.engine.audit
    efsync.engine.move_guards efsync.engine.sources efsync.engine.receipts
    efsync.work.move efsync.work.survey efsync.work.verify efsync.work.incremental efsync.work.hashing
    efsync.cli.bench efsync.cli.doctor efsync.cli.housekeeping efsync.cli.survey
"""


def test_a_small_local_copy_loads_only_what_it_uses(efsync, tmp_path):
    trees.write(tmp_path, {"file": b"text"})
    env = {"PYTHONVERBOSE": "1", "EFSYNC_STATE_DIR": None}
    lines = efsync("copy", tmp_path / "file", tmp_path / "copy", env=env).stderr.splitlines()
    loaded = {line.split("'")[1] for line in lines if line.startswith("import '")}
    assert "efsync.engine.run" in loaded
    assert not loaded & set(UNUSED.split())
