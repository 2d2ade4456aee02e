"""Random histories of move, rm and --delete, with filters, lists, ACLs, mounts and a second writer.

Every file gets a content of its own, so that it can be followed wherever it goes. After each command:

1. Any content that existed is still somewhere, unless the command named it for removal.
2. No user can read a content that they could not read before.

So that doing nothing cannot pass, what an undisturbed rm or move names must also be gone.
"""

import contextlib
import itertools
import os
import random
import threading
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import pytest

from tests.support import access, faults, mounts, needs, trees
from tests.support.intercept import intercept
from tests.support.routes import Folder, Prefix
from tests.support.sampling import sample, seed

STEPS = 8
FILES = ["a", "b", "c.tmp"]
# A directory has the same mode on every side, as a copy gives DST's the source's. Those named `v` may be volumes.
DIRECTORIES = {"d": 0o755, "p": 0o700, "v": 0o755}
USERS = [(1234, 1234), (2345, 77), (3456, 3456)]
PERMISSIONS = [(0o644, ""), (0o640, ""), (0o600, "u:1234:r"), (0o644, "u:3456:-"), (0o640, "g::-,u:1234:rw")]
PATTERNS = {"*.tmp": lambda path: path.suffix == ".tmp", "/d": lambda path: path.parts[0] == "d"}


@dataclass
class Order:
    """One command, and which files it names."""

    command: str  # move, rm or delete
    pattern: str | None
    only_old: bool
    listed: list[str] | None
    backs_up: bool
    disturbed: dict = field(default_factory=dict)  # what the second writer wrote, by side and name

    def selects(self, name, is_old):
        is_excluded = self.pattern and PATTERNS[self.pattern](PurePosixPath(name))
        return (
            not is_excluded and (is_old or not self.only_old) and (self.listed is None or name in self.listed)
        )


class World:
    def __init__(self, efsync, dice, src, dst, backup):
        self.efsync, self.dice = efsync, dice
        self.src, self.dst, self.backup = self.sides = src, dst, backup
        self.volumes = {src: set(), dst: set()}
        self.old = set()  # the contents that were written with an mtime long ago
        self.given_up = set()  # the contents that someone wrote over in the source
        self._serial = itertools.count()

    def any_name(self):
        above = self.dice.choices(list(DIRECTORIES), k=self.dice.choice([0, 1, 1, 2]))
        return "/".join([*above, self.dice.choice(FILES)])

    def write(self, side, name, is_old):
        # All are of one size, so that no content is the start of another and no size tells two apart.
        content = b"%08d" % next(self._serial)
        if isinstance(side, Prefix):
            side.write({name: content})
            return content
        path = side.path / name
        for parent in reversed(PurePosixPath(name).parents[:-1]):
            (side.path / parent).mkdir(DIRECTORIES[parent.name], exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            self.given_up |= {path.read_bytes()} if side is self.src else set()
            path.unlink()
        path.write_bytes(content)
        mode, acl = self.dice.choice(PERMISSIONS if side is self.src else PERMISSIONS[:2])
        os.chown(path, 0, 77)
        path.chmod(mode)
        if acl:
            access.setfacl(path, "-m", acl)
        if is_old:
            trees.set_mtime(path, self.dice.randrange(10**18, 14 * 10**17))
            self.old.add(content)
        return content

    def readers(self):
        """Who can read which content, as the kernel judges it."""
        found = set()
        for side in self.sides:
            if isinstance(side, Folder) and side.path.exists():
                files = side.read()
                rights = access.rights(side.path, USERS)
                found |= {
                    (user, files[right[2:]])
                    for user, right in rights
                    if right[0] == "r" and right[2:] in files
                }
        return found

    def any_order(self, source):
        dice, command = self.dice, self.dice.choice(["move", "move", "delete", "delete", "rm"])
        listed = None
        if command != "delete" and dice.random() < 0.4:  # as from find, with directories in it
            listed = [
                *dice.sample(sorted(source), 2),
                *{name.split("/")[0] for name in source if "/" in name},
            ]
        backs_up = command != "rm" and dice.random() < 0.4
        return Order(command, dice.choice([None, None, *PATTERNS]), dice.random() < 0.4, listed, backs_up)

    def arguments(self, order):
        src, dst = self.src.location, self.dst.location
        words = {
            "move": ["move", src, dst],
            "delete": ["copy", src, dst, "--delete"],
            "rm": ["rm", "-ry", src],
        }
        # One call at a time, so that the run stands still while the second writer acts.
        flags = ["--json", f"--exclude={order.pattern or 'nothing'}", "--scheduler=inline", "--threads=1"]
        flags += ["--min-age=30d"] * order.only_old + ["--files-from=-"] * (order.listed is not None)
        return words[order.command] + flags + [f"--backup-dir={self.backup.location}"] * order.backs_up

    def disturb(self, order, source, destination, busy):
        """The second writer: it rewrites a file of the source, or makes a new one in the destination."""
        side = self.dice.choice([self.src, self.dst])
        name = self.dice.choice(sorted(source))
        # No file system can tie a call to a version, so the file of the call that waits is left alone.
        if side is self.src and busy.endswith(f"/{name}"):
            return
        if side is self.dst and (name in destination or self.dst.has(name)):
            return
        with contextlib.suppress(FileNotFoundError):  # its directory has just been removed
            order.disturbed[side, name] = self.write(side, name, is_old=False)

    def run(self, order, source, destination, proxy):
        moment, calls, lock = self.dice.choice([None, *range(12)]), itertools.count(), threading.Lock()

        def step(busy):
            with lock:
                if moment is not None and next(calls) in (moment, moment + 3):
                    self.disturb(order, source, destination, busy)

        def on_call(call):
            if call.kind in ("open", "create", "remove", "link") and not call.path.is_dir():
                step(str(call.path))

        if proxy:
            proxy.reset()
            proxy.always(faults.first(lambda: step("")), "PutObject")
        with intercept([side.path for side in self.sides if isinstance(side, Folder)], on_call) as watch:
            names = None if order.listed is None else "\n".join(order.listed)
            result = self.efsync(*self.arguments(order), env=watch.env, input=names, code=None)
        assert result.code in (0, 1), result
        return result

    def named_for_removal(self, order, source, destination):
        """The contents that the command may destroy."""
        rewritten = [(name, content) for (side, name), content in order.disturbed.items() if side is self.src]
        appeared = [(name, content) for (side, name), content in order.disturbed.items() if side is self.dst]
        taken = [
            file for file in [*source.items(), *rewritten] if order.selects(file[0], file[1] in self.old)
        ]
        if order.command == "rm":
            return {content for name, content in taken if not self._is_on_volume(self.src, name)}
        if order.command == "move" or order.backs_up:
            return set()
        # --delete never enters a volume of which the source has no directory.
        is_spared = self.volumes[self.dst] and not (self.src.path / "v").exists()
        replaced = {name for name, _ in taken}
        return {
            content
            for name, content in [*destination.items(), *appeared]
            if name in replaced
            or (
                name not in source
                and order.selects(name, content in self.old)
                and not (is_spared and self._is_on_volume(self.dst, name))
            )
        }

    def _is_on_volume(self, side, name):
        return name.split("/")[0] in self.volumes[side]

    def step(self, proxy):
        self.src.path.mkdir(exist_ok=True)
        for side, count in ((self.src, 5), (self.dst, 2)):
            for _ in range(count):
                name = self.any_name()
                if side is self.dst or not name.startswith("v/") or self.dice.random() < 0.3:
                    self.write(side, name, is_old=self.dice.random() < 0.7)
        for name in ("a", "d/b"):
            self.write(self.src, name, is_old=True)
        source, destination, backups = (side.read() for side in self.sides)
        readers, order = self.readers(), self.any_order(source)
        print(self.arguments(order), order.listed, source, destination, sep="\n  ")

        result = self.run(order, source, destination, proxy)

        print(
            "  disturbed:",
            [(side.location, name, content) for (side, name), content in order.disturbed.items()],
        )
        before = {*source.values(), *destination.values(), *backups.values(), *order.disturbed.values()}
        after = {content for side in self.sides for content in side.read().values()}
        lost = before - after - self.given_up - self.named_for_removal(order, source, destination)
        assert not lost, f"lost, although the command did not name it: {result}"
        exposed = {pair for pair in self.readers() - readers if pair[1] not in order.disturbed.values()}
        assert not exposed, f"a user can read what they could not: {result}"
        if order.command != "delete" and not (order.disturbed or result.code or result.of("warning")):
            left = self.src.read()
            assert not [name for name in left if order.selects(name, left[name] in self.old)]


@pytest.mark.minio
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("place", ["disk", "volumes", "mount with no ACLs", "bucket"])
def test_nothing_is_lost_and_nothing_is_exposed(request, efsync, tmp_path, place, record_property):
    needs.mounting()
    histories = sample(8, 1)
    above = request.getfixturevalue("efs").path if place == "mount with no ACLs" else tmp_path
    bucket, proxy = map(request.getfixturevalue, ("bucket", "proxy")) if place == "bucket" else (None, None)
    for history in histories:
        src = Folder(trees.write(tmp_path / f"src{history}", {}))
        names = f"dst{history}", f"backup{history}"
        dst, backup = (
            Prefix(bucket, name) if bucket else Folder(trees.write(above / name, {})) for name in names
        )
        world = World(efsync, random.Random(f"{seed()} {place} {history}"), src, dst, backup)
        with contextlib.ExitStack() as volumes:
            if place == "volumes":
                side = src if history % 4 == 0 else dst
                volumes.enter_context(mounts.tmpfs(side.path / "v"))
                world.volumes[side].add("v")
            for _ in range(STEPS):
                world.step(proxy)
    record_property("steps", len(histories) * STEPS)
