"""Incremental passes and their proof, on a cluster."""

from tests.commands.test_incremental import PASS, TREE, aged, rewrite
from tests.commands.test_manifest import column
from tests.commands.test_proof import FILES, HASHES, hashed
from tests.support import trees
from tests.support.routes import IN_PARTS


def test_a_pass_and_its_proof(cluster, efsync, tmp_path):
    src, dst, proof = trees.write(tmp_path / "src", TREE), tmp_path / "dst", tmp_path / "proof.csv"
    on_cluster = "--scheduler", cluster.address, "--json"
    efsync("copy", aged(src), dst, *PASS)
    rewrite(src / "a/x/f", "FFFF")
    (dst / "c/y/g").write_text("out of its sight")
    result = efsync("copy", aged(src), dst, *PASS, "--verify", *on_cluster)
    assert result.counts("copied", "verified", "skipped") == (1, 1, 11)
    result = efsync(
        "verify", src, dst, "--incremental", "--manifest", proof, "--hash=sha256", *on_cluster, code=3
    )
    assert [each["path"] for each in result.of("difference")] == ["c/y/g"]
    assert all(digest.startswith("sha256:") for digest in column(proof, "checksum").values())
    assert "--scheduler" in efsync("verify", "--against", proof, dst, *on_cluster, code=2).output


def test_a_file_in_parts_is_hashed_on_one_host(cluster, efsync, tmp_path):
    src, dst, proof = trees.write(tmp_path / "src", FILES), tmp_path / "dst", tmp_path / "proof.csv"
    result = efsync("copy", src, dst, IN_PARTS, *hashed(proof), "--scheduler", cluster.address, "--json")
    assert result.counts("bytes") == (sum(map(len, FILES.values())),)
    assert (trees.read(dst), column(proof, "checksum")) == (FILES, HASHES)
