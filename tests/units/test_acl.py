"""NFSv4's ACLs and the attributes of a host, which no file system of the tests has."""

import struct

import pytest

from efsync.core import acl
from efsync.stores.posix.xattrs import is_copied

READ, WRITE, RUN = 0x1, 0x6, 0x20
ALLOW, DENY = 0, 1
MODE_644 = [(ALLOW, 0, READ | WRITE, "OWNER@"), (ALLOW, 0x40, READ, "GROUP@"), (ALLOW, 0, READ, "EVERYONE@")]


def nfs4(*entries):
    """As RFC 7530 encodes them: type, flags, rights and a padded name."""
    return struct.pack(">I", len(entries)) + b"".join(
        struct.pack(f">4I{-(-len(who) // 4) * 4}s", *numbers, len(who), who.encode())
        for *numbers, who in entries
    )


def test_an_acl_that_names_nobody_and_passes_nothing_on_is_trivial():
    assert acl.is_trivial(acl.NFS4, nfs4(*MODE_644))
    assert not acl.is_trivial(acl.NFS4, nfs4((ALLOW, 0, READ, "alice@example.org"), *MODE_644))
    assert not acl.is_trivial(acl.NFS4, nfs4((ALLOW, 0x3, READ, "EVERYONE@")))


@pytest.mark.parametrize(
    ("entries", "mode", "narrowed"),
    [
        (MODE_644, 0o644, 0o644),
        ([(ALLOW, 0, READ | WRITE, "1234"), *MODE_644], 0o664, 0o644),
        ([(DENY, 0, READ, "1234"), *MODE_644], 0o644, 0o600),
        ([*MODE_644, (DENY, 0, READ, "1234")], 0o644, 0o644),
        ([(DENY, 0xB, READ, "1234"), *MODE_644], 0o755, 0o744),
    ],
)
def test_the_mode_is_narrowed_by_the_first_entry_that_matches(entries, mode, narrowed):
    assert acl.narrowed(mode, {acl.NFS4: nfs4(*entries)}) == narrowed


def test_the_acl_for_a_mode_withholds_what_a_wider_class_has():
    text = acl.as_text(acl.NFS4, acl.trivial_nfs4(0o604))
    assert text == "A::OWNER@:rwatTcCy,A:g:GROUP@:tcy,D:g:GROUP@:r,A::EVERYONE@:rtcy"


def test_numbers_are_mapped_and_names_are_not():
    before = nfs4((ALLOW, 0, READ, "1000"), (ALLOW, 0x40, RUN, "1000"), (ALLOW, 0, READ, "bob@example.org"))
    after = acl.with_ids(acl.NFS4, before, lambda uid: 5, lambda gid: 123456)
    assert acl.as_text(acl.NFS4, after) == "A::5:r,A:g:123456:x,A::bob@example.org:r"


def test_labels_and_a_file_systems_own_records_are_not_copied():
    names = [
        "security.selinux",
        "trusted.lov",
        "user.s3files.status",
        "system.nfs4_dacl",
        "user.k",
        acl.ACCESS,
    ]
    assert list(filter(is_copied, names)) == ["user.k", acl.ACCESS]


def test_another_group_gets_no_grant_of_the_old_one_and_everyone_gets_its_denials():
    owner, group, everyone = MODE_644
    before = nfs4(owner, (DENY, 0x40, WRITE, "GROUP@"), group, everyone)
    assert acl.for_another_group(acl.NFS4, before) == nfs4(owner, (DENY, 0, WRITE, "EVERYONE@"), everyone)
