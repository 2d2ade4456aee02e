"""Estimates what a workload costs to keep and to move, from list prices."""

import dataclasses
import tomllib
from collections import Counter

from efsync.bench.results import Cost
from efsync.core.errors import UsageError, explain
from efsync.core.quantities import GIB, MIB
from efsync.housekeeping.prices import LIST_PRICES, Prices, Tariff

PART_SIZE = 16 * MIB
_METADATA_REQUESTS_TO_WRITE, _METADATA_REQUESTS_TO_READ = 2, 1  # create and mtime; open


def read_prices(path: str | None) -> Prices:
    """The list prices, with those of a TOML file laid over them."""
    if path is None:
        return LIST_PRICES
    try:
        with open(path, "rb") as file:
            tables = tomllib.loads(file.read(MIB).decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"--prices: cannot read {path}: {explain(error)}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--prices: {path} is not TOML: {error}") from None
    date = tables.pop("date", "undated")
    tariffs, known = dict(LIST_PRICES.tariffs), [item.name for item in dataclasses.fields(Tariff)]
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise UsageError(f"--prices: {name} in {path} belongs under a heading such as [s3]")
        for key, price in table.items():
            if key not in known:
                raise UsageError(f"--prices: {name}.{key} in {path} is not one of {', '.join(known)}")
            if type(price) not in (int, float) or not 0 <= price < 1e12:
                raise UsageError(f"--prices: {name}.{key} in {path} must be a number, 0 or more")
        tariffs[name] = dataclasses.replace(tariffs.get(name, Tariff()), **table)
    return Prices(f"{path} ({date}), and otherwise {LIST_PRICES.origin}", tariffs)


def estimate(sizes: Counter[int], prices: Prices, label: str, usual: str) -> Cost:
    """`sizes` counts the files of each size. The tariff is the one named `label`, or else `usual`."""
    name = next(name for name in (label, label.lower(), usual) if name in prices.tariffs)
    tariff, files = prices.tariffs[name], sizes.total()
    stored = sum(size * count for size, count in sizes.items())
    billed = sum(max(size, tariff.least_data_bytes) * count for size, count in sizes.items() if size)
    parts = sum(max(1, -(-size // PART_SIZE)) * count for size, count in sizes.items())
    multipart = sum(count for size, count in sizes.items() if size > PART_SIZE)

    def moving(gb_price: float, metadata_requests: int, thousand_price: float, requests: int) -> float:
        volume = billed + files * metadata_requests * tariff.metadata_bytes
        return volume / GIB * gb_price + requests / 1000 * thousand_price

    return Cost(
        priced_as=name,
        bytes=stored,
        store_a_month=stored / GIB * tariff.gb_month,
        write=moving(
            tariff.gb_written, _METADATA_REQUESTS_TO_WRITE, tariff.thousand_writes, parts + 2 * multipart
        ),
        read=moving(tariff.gb_read, _METADATA_REQUESTS_TO_READ, tariff.thousand_reads, parts),
    )
