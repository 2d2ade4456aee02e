"""Access control lists, in the two forms in which Linux shows them as extended attributes."""

import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

ACCESS, DEFAULT, NFS4 = "system.posix_acl_access", "system.posix_acl_default", "system.nfs4_acl"
NAMES = (ACCESS, DEFAULT, NFS4)

_HEADER, _RULE = struct.pack("<I", 2), struct.Struct("<HHI")
_OWNER, _USER, _OWN_GROUP, _GROUP, _MASK, _OTHER = 1, 2, 4, 8, 16, 32
_TAGS = {_OWNER: "user", _USER: "user", _OWN_GROUP: "group", _GROUP: "group", _MASK: "mask", _OTHER: "other"}

_ALLOW, _DENY = 0, 1
_INHERITABLE, _INHERIT_ONLY, _IS_GROUP = 0x3, 0x8, 0x40
_CLASSES = (b"OWNER@", b"GROUP@", b"EVERYONE@")
_NFS4_RIGHTS = {4: 0x1, 2: 0x6, 1: 0x20}  # what read, write and execute stand for
_NFS4_READ_ATTRIBUTES, _NFS4_CHANGE_ATTRIBUTES = 0x120080, 0x40100


class _Rule(NamedTuple):
    """An entry of a POSIX ACL."""

    tag: int
    permissions: int
    id: int


class _Ace(NamedTuple):
    """An entry of an NFSv4 ACL."""

    type: int
    flags: int
    rights: int
    who: bytes


def _rules(value: bytes) -> list[_Rule]:
    """Empty if the value is no ACL."""
    if not value.startswith(_HEADER) or len(value) % _RULE.size != len(_HEADER):
        return []
    return [_Rule(*fields) for fields in _RULE.iter_unpack(value[len(_HEADER) :])]


def _pack_rules(rules: list[_Rule]) -> bytes:
    return _HEADER + b"".join(_RULE.pack(*rule) for rule in rules)


def _aces(value: bytes) -> list[_Ace]:
    """Empty if the value is no ACL."""
    found, offset = [], 4
    try:
        for _ in range(int.from_bytes(value[:4])):
            kind, flags, rights, length = struct.unpack_from(">4I", value, offset)
            found.append(_Ace(kind, flags, rights, value[offset + 16 : offset + 16 + length]))
            offset += 16 + length + -length % 4
    except struct.error:
        return []
    return found


def _pack_aces(aces: list[_Ace]) -> bytes:
    return len(aces).to_bytes(4) + b"".join(
        struct.pack(">4I", *ace[:3], len(ace.who)) + ace.who + bytes(-len(ace.who) % 4) for ace in aces
    )


def is_trivial(name: str, value: bytes) -> bool:
    """Whether the attribute is an ACL that says no more than the mode does."""
    if name == NFS4:
        return all(ace.who in _CLASSES and not ace.flags & _INHERITABLE for ace in _aces(value))
    return name == ACCESS and len(_rules(value)) == 3


def trivial_nfs4(mode: int) -> bytes:
    """The NFSv4 ACL for a mode. Setting it is the only way to remove another one."""

    def rights(bits: int) -> int:
        return sum(right for bit, right in _NFS4_RIGHTS.items() if bits & bit)

    aces = []
    for who, shift in zip(_CLASSES, (6, 3, 0), strict=True):
        flags, bits = _IS_GROUP * (shift == 3), mode >> shift & 7
        always = _NFS4_READ_ATTRIBUTES | _NFS4_CHANGE_ATTRIBUTES * (shift == 6)
        aces.append(_Ace(_ALLOW, flags, rights(bits) | always, who))
        if shift and (withheld := (mode >> shift - 3 | mode) & 7 & ~bits):
            aces.append(_Ace(_DENY, flags, rights(withheld), who))
    return _pack_aces(aces)


def narrowed(mode: int, xattrs: Mapping[str, bytes] | None) -> int:
    """The widest mode that, with no ACL, gives nobody more than `mode` and these attributes gave.

    With an ACL, the mode's group bits are the most that any named entry gets, not what the group gets. And
    a named entry that gives less than the group or others have is a denial, which the mode must take over.
    """
    if not xattrs:
        return mode
    group = other = 7
    if ACCESS in xattrs:
        rules = _rules(xattrs[ACCESS])
        mask = next((rule.permissions for rule in rules if rule.tag == _MASK), 7)
        group = other = 7 if rules else 0
        for tag, permissions, _ in rules:
            if tag in (_OWN_GROUP, _USER):  # a named user may or may not be in the file's group
                group &= permissions & mask
            if tag in (_USER, _GROUP):
                other &= permissions & mask
    if NFS4 in xattrs and not is_trivial(NFS4, xattrs[NFS4]):
        aces = [ace for ace in _aces(xattrs[NFS4]) if not ace.flags & _INHERIT_ONLY]
        group &= _surely_granted(aces, _CLASSES[1:])
        other &= _surely_granted(aces, _CLASSES[2:])
    return mode & (~0o77 | group << 3 | other)


def _surely_granted(aces: list[_Ace], classes: tuple[bytes, ...]) -> int:
    """The permissions of anyone in these classes, whatever else names them. The first match decides."""
    allowed = denied = 0
    for ace in aces:
        if ace.type == _ALLOW and ace.who in classes:
            allowed |= ace.rights & ~denied
        elif ace.type == _DENY and (ace.who in classes or ace.who not in _CLASSES):
            denied |= ace.rights
    return sum(bit for bit, right in _NFS4_RIGHTS.items() if allowed & right == right)


def for_another_group(name: str, value: bytes) -> bytes:
    """An ACL for a file that has lost its group. Neither the new group's members nor the old one's gain access."""
    if name == NFS4 and (aces := _aces(value)):
        _, group, everyone = _CLASSES
        kept = [ace for ace in aces if (ace.who, ace.type) != (group, _ALLOW)]
        return _pack_aces(
            [
                ace._replace(who=everyone, flags=ace.flags & ~_IS_GROUP) if ace.who == group else ace
                for ace in kept
            ]
        )
    if name != ACCESS or not (rules := _rules(value)):
        return value
    most = {_OWN_GROUP: 7, _OTHER: 7}
    for tag, permissions, _ in rules:
        if tag in (_GROUP, _OTHER):  # what the new group's members may have had
            most[_OWN_GROUP] &= permissions
        elif tag in (_OWN_GROUP, _MASK):  # what the old group's members had
            most[_OTHER] &= permissions
    return _pack_rules(
        [rule._replace(permissions=rule.permissions & most.get(rule.tag, 7)) for rule in rules]
    )


def mode_of(value: bytes) -> int:
    """The permission bits that a POSIX ACL shows as. Those of a default ACL take the place of the umask."""
    bits = {rule.tag: rule.permissions for rule in _rules(value)}
    return bits.get(_OWNER, 0) << 6 | bits.get(_MASK, bits.get(_OWN_GROUP, 0)) << 3 | bits.get(_OTHER, 0)


def with_ids(name: str, value: bytes, user: Callable[[int], int], group: Callable[[int], int]) -> bytes:
    """An attribute with the users and groups that it names mapped to others, if it is an ACL."""
    if name == NFS4 and (aces := _aces(value)):
        for index, ace in enumerate(aces):
            if ace.who.isdigit():  # name@domain is for the server to resolve
                mapped = (group if ace.flags & _IS_GROUP else user)(int(ace.who))
                aces[index] = ace._replace(who=b"%d" % mapped)
        return _pack_aces(aces)
    if name not in (ACCESS, DEFAULT) or not (rules := _rules(value)):
        return value
    merged: dict[tuple[int, int], int] = {}
    for tag, permissions, number in rules:
        key = tag, user(number) if tag == _USER else group(number) if tag == _GROUP else number
        merged[key] = merged.get(key, 7) & permissions  # two who become one get only what both had
    return _pack_rules([_Rule(tag, merged[tag, number], number) for tag, number in sorted(merged)])


def as_text(name: str, value: bytes) -> str:
    """An ACL as `getfacl -n` or nfs4_getfacl prints it, with commas for line breaks. "" for anything else."""
    if name == NFS4:
        return ",".join(
            ":".join(
                (
                    "ADUL"[ace.type & 3],
                    _letters(ace.flags, "fdniSFg"),
                    ace.who.decode(errors="replace"),
                    _letters(ace.rights, "rwanNxDtT       dcCoy"),
                )
            )
            for ace in _aces(value)
        )
    return ",".join(
        f"{'default:' * (name == DEFAULT)}{_TAGS.get(tag)}:{number if tag in (_USER, _GROUP) else ''}:"
        + "".join(letter if permissions & bit else "-" for bit, letter in ((4, "r"), (2, "w"), (1, "x")))
        for tag, permissions, number in (_rules(value) if name in NAMES else ())
    )


def _letters(bits: int, letters: str) -> str:
    return "".join(letter for place, letter in enumerate(letters) if bits >> place & 1).replace(" ", "")
