"""A tree that takes every kind of unit to copy."""

from tests.support import trees

IN_PARTS = "--part-size=256K"


def varied_tree(root):
    entries = {
        f"d{number % 6}/e{number % 4}/f{number}": trees.noise(number * 9, number) for number in range(120)
    }
    entries |= {
        "large": trees.noise(2 << 20),
        "empty": None,
        "d0/pointer": trees.Symlink("../large"),
        "d1/first": b"one file, three names",
        "d2/second": trees.HardLink("d1/first"),
        "third": trees.HardLink("d1/first"),
    }
    trees.write(root, entries)
    (root / "d0/e0/f0").chmod(0o666)  # A worker's umask would clear some of these bits.
    (root / "d3").chmod(0o777)
    return root


FILES = 125
