"""What gets copied. Each function fills the new path it is given, the same way every time."""

import os
import random
import shutil
import subprocess

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
OBJECTS_A_GROUP = 500


def system_tree(path, original, scale):
    """A copy of a real tree; under a scale below 1, of that share of its topmost entries."""
    if scale >= 1:
        subprocess.run(["cp", "-aT", original, path], check=True)
        return
    path.mkdir()
    names = sorted(os.listdir(original))[:: round(1 / scale)]
    subprocess.run(["cp", "-at", path, *names], cwd=original, check=True)


def small_files(path, folders, files_each, smallest=4 * KIB, largest=36 * KIB):
    generator = random.Random(1)
    for folder in folders:
        (path / folder).mkdir(parents=True)
        for number in range(files_each):
            content = generator.randbytes(generator.randint(smallest, largest))
            (path / folder / f"file{number:05}").write_bytes(content)


def balanced_tree(path, folders):
    small_files(path, [f"{number % 20}/{number}" for number in range(folders)], 20)


def lopsided_tree(path, folders):
    """As many files as the balanced tree, with 95% of them at the end of one long branch."""
    near = folders // 20
    branch = "/".join("branch" for _ in range(8))
    small_files(
        path, [f"{number}" if number < near else f"{branch}/{number}" for number in range(folders)], 20
    )


def object_groups(path, count, smallest, largest):
    """Equal groups of five folders of 100 files, so that a bucket can be filled from one group."""
    small_files(
        path / group_name(0), [f"folder{n}" for n in range(5)], OBJECTS_A_GROUP // 5, smallest, largest
    )
    _repeat_group(path, count)


def lone_objects(path, count):
    """As `object_groups`, but each file has a folder of its own."""
    small_files(path / group_name(0), [f"folder{n:03}" for n in range(OBJECTS_A_GROUP)], 1)
    _repeat_group(path, count)


def _repeat_group(path, count):
    for number in range(1, count // OBJECTS_A_GROUP):
        shutil.copytree(path / group_name(0), path / group_name(number))


def group_name(number):
    return f"group{number:04}"


def many_files(path, count, files_a_folder):
    """Nine in ten are empty: on tmpfs any content takes a page, and a million take 4 GiB a copy."""
    for first in range(0, count, files_a_folder):
        index = first // files_a_folder
        folder = path / f"{index // 100:03}" / f"{index % 100:02}"
        folder.mkdir(parents=True)
        parent = os.open(folder, os.O_RDONLY)
        for number in range(first, min(first + files_a_folder, count)):
            file = os.open(f"file{number:07}.dat", os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=parent)
            if number % 10 == 0:
                os.write(file, b"%0100d" % number)
            os.close(file)
        os.close(parent)


def large_file(path, size):
    """Incompressible, and no two MiB alike, so that a misplaced range is caught."""
    block = random.Random(1).randbytes(MIB - 8)
    with path.open("wb") as file:
        for number in range(size // MIB):
            file.write(number.to_bytes(8) + block)


def sparse_file(path, size):
    generator = random.Random(1)
    with path.open("wb") as file:
        for offset in range(0, size, 256 * MIB):
            file.seek(offset)
            file.write(generator.randbytes(4 * KIB))
        file.truncate(size)
