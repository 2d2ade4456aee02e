"""Rows that list a large bucket. MinIO lists too slowly for them, so their server does nothing else."""

import contextlib
import datetime
import hashlib
import itertools

from scripts.benchmarking.row import PagesWithin, Row, StreamsOfPages, Work
from scripts.benchmarking.survey_rows import DU, says
from tests.support.lister import PAGE_SIZE, lister, size_of
from tests.support.servers import Server, issue_certificate

PAGE_SECONDS = 0.08


def hashes():
    return (hashlib.sha256(b"%d" % number).hexdigest() for number in itertools.count())


def date_partitions():
    """An hour holds 10 to 49 objects."""
    for hour in itertools.count():
        moment = datetime.datetime(2023, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(hours=hour)
        folder = moment.strftime("year=%Y/month=%m/day=%d/hour=%H")
        yield from (f"{folder}/part-{part:05}.parquet" for part in range(10 + hour * 7 % 40))


def folders_of_five():
    names = ("large.jpg", "medium.jpg", "meta.json", "small.jpg", "thumbnail.jpg")
    return (f"item-{number:07}/{name}" for number in itertools.count() for name in names)


def _row(name, title, shape):
    @contextlib.contextmanager
    def set_up(lab):
        keys = [f"data/{key}" for key in itertools.islice(shape(), lab.scaled(500_000, PAGE_SIZE))]
        with lab.folder() as folder:
            authority, identity = issue_certificate(folder), (folder / "public.crt", folder / "private.key")
            with lister(keys, PAGE_SECONDS, identity=identity) as listing:
                server = Server(listing.url, str(authority))

                def attempt(tool):
                    listing.heard.clear()
                    run = lab.run(tool, "s3://benchmark/data/", "", server, says(len(keys)))
                    run.pages, run.fewest_pages = len(listing.heard), len(keys) // PAGE_SIZE
                    return run

                yield Work(attempt, len(keys), sum(map(size_of, keys)))

    goals = [StreamsOfPages(15, PAGE_SECONDS, DU), PagesWithin(1.5, DU)]
    return Row(name, f"du of 500,000 keys at 80 ms a page: {title}", set_up, [DU], goals, ())


LISTING_ROWS = [
    _row("du-hashes", "hashes in one prefix", hashes),
    _row("du-dates", "date partitions", date_partitions),
    _row("du-fives", "folders of five", folders_of_five),
]
