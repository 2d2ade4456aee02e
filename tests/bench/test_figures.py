"""The arithmetic behind bench's tables, on figures that can be checked by hand."""

import dataclasses
import json
from collections import Counter
from html.parser import HTMLParser

import pytest

from efsync.bench import evidence
from efsync.bench.answer import answer
from efsync.bench.comparison import changes
from efsync.bench.costs import estimate, read_prices
from efsync.bench.report import page
from efsync.bench.results import Cost, Latency, PartStep, Results, Step, TargetResult, Timing, Trial
from efsync.bench.stored import read_results
from efsync.bench.tables import figure, tables
from efsync.core.errors import UsageError
from efsync.core.quantities import GIB, KIB, MIB
from efsync.housekeeping.prices import LIST_PRICES


def sweep(*rates):
    return [Step(1, 2**number, Timing(rate, 0, [1.0])) for number, rate in enumerate(rates)]


def target(label, seconds):
    return TargetResult(
        label,
        f"/mnt/{label}",
        "local disk",
        timings={"tree-write": Timing(100, 2 * MIB, seconds), "large-write": Timing(1, 64 * MIB, seconds)},
        latencies={"stat": Latency(100, seconds[0] / 1000, 0.02, 0.03)},
        sweep=sweep(100, 200, 205),
        sweep_default=Timing(100, 0, [1.0]),
        part_sweep=[PartStep(8 * MIB, Timing(1, 64 * MIB, seconds))],
        trials=[Trial("small files", "-P 1", Timing(100, 0, seconds), Timing(100, 0, seconds))],
        cost=Cost("ebs", GIB, 0.08, 0.0, 0.0),
    )


def results(*targets):
    return Results(1, "0.1", "2026-01-01", "a host", ["A method."], "a table", list(targets))


def test_percentiles_are_by_nearest_rank():
    assert Latency.of(range(200, 0, -1)) == Latency(200, 100, 180, 198)
    assert Latency.of([7]) == Latency(1, 7, 7, 7)


def test_figures_keep_three_digits_without_an_exponent():
    values = [123456.7, 99.97, 12.34, 1.0, 0.00001234, 0]
    assert [figure(value) for value in values] == ["123,457", "100", "12.3", "1.00", "0.0000123", "0"]


def whole_target(label, small, large=(1, 1, 1), **more):
    """Reads take as long as writes."""
    found = dataclasses.replace(target(label, list(small)), **more)
    found.timings["tree-read"] = found.timings["tree-write"]
    found.timings["large-write"] = found.timings["large-read"] = Timing(1, 64 * MIB, list(large))
    return found


def test_tables_give_the_median_the_spread_and_the_ratios():
    targets = target("a", [1, 2, 4]), target("b", [5, 5, 5])
    found = {table.name: table.rows for table in tables(results(*targets))}
    assert found["tree"] == [
        ["write", "a", "2.00", "150%", "50.0", "1.00", "fastest"],
        ["", "b", "5.00", "0%", "20.0", "0.400", "2.5 times as long"],
    ]
    assert [row[-1] for row in found["sweep"][:2]] == ["1.0x", "2.0x"]
    assert found["costs"][2] == ["1.0 TiB", "a", "ebs", "81.9", "0", "0"]


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([1, 2, 9], [5, 5, 5], "about the same"),  # The ranges overlap.
        ([1.00, 1.01, 1.02], [1.05, 1.06, 1.07], "about the same"),  # They are apart by less than the margin.
        ([1, 1], [2, 2], ""),  # Two runs say too little about the noise.
    ],
)
def test_no_target_is_called_fastest_inside_the_noise(a, b, verdict):
    targets = [whole_target("a", a), whole_target("b", b)]
    assert {row[-1] for row in tables(results(*targets))[0].rows} == {verdict}
    assert verdict in answer(targets)[0] and "fastest" not in " ".join(answer(targets))


def test_the_answer_says_which_storage_how_much_faster_and_at_what_cost():
    ebs = whole_target("ebs", [1, 1, 1.1], [2, 2, 2])
    efs = whole_target("nfs", [4, 4, 4], [2, 2, 2.1], cost=Cost("efs", GIB, 0.30, 0, 0))
    efs.timings["flat-write"] = Timing(100, 2 * MIB, [40, 40, 41])
    s3 = whole_target("s3", [3, 3, 5], [7, 7, 7], cost=Cost("s3", GIB, 0.023, 0, 0))
    assert answer([ebs, efs, s3]) == [
        "For writing and reading small files, ebs is fastest. "
        "The same work takes 3.0 times as long on s3 and 4.0 times as long on nfs.",
        "For writing and reading a large file, ebs and nfs are about the same. "
        "The same work takes 3.5 times as long on s3.",
        "On nfs, spread new files over many directories: writing them all into one takes 10.0 times as long.",
        "Keeping 1 TiB for a month costs about $24 on s3, $82 on ebs and $307 on nfs (priced as efs).",
        "Keep the default flags: no others were clearly faster.",
        "The runs on s3 were short or uneven, so the figures are rough. "
        "Raise --files and --size for firmer ones.",
    ]


@pytest.mark.parametrize(
    ("default", "advice"),
    [
        ([1.42, 1.0, 1.5, 1.4], "Keep the default flags"),
        ([2, 2, 1.9, 2.1], "On a, -P 1 writes small files 2.0 times as fast as the default flags."),
    ],
)
def test_flags_are_advised_only_when_they_win_every_run_of_a_trial(default, advice):
    def runs(seconds):
        return (Timing(100, 0, [each]) for each in seconds).__next__

    trial = evidence.run_trial("small files", "-P 1", runs([1, 1, 1, 1]), runs(default))
    assert trial.default.seconds == default
    assert answer([whole_target("a", [1, 1, 1], trials=[trial])])[-1].startswith(advice)


def test_the_sweep_ends_where_more_stops_helping():
    def timings(*rates):
        return [step.timing for step in sweep(*rates)]

    assert not evidence.stopped_helping(timings(100), 1)
    assert not evidence.stopped_helping(timings(100, 105, 200), 2)
    assert not evidence.stopped_helping(timings(100, 200, 205), 2)
    assert evidence.stopped_helping(timings(100, 200, 205, 150), 2)
    assert evidence.first_near_best(timings(100, 200, 205, 150)) == 1


def test_efs_bills_small_requests_as_larger_ones():
    cost = estimate(Counter({KIB: 1 << 20}), LIST_PRICES, "shared", "efs")
    assert (cost.store_a_month, cost.write, cost.read) == pytest.approx((0.30, 40 * 0.06, 36 * 0.03))


def test_s3_bills_each_part():
    cost = estimate(Counter({0: 934, GIB: 1}), LIST_PRICES, "S3", "ebs")
    assert cost.priced_as == "s3"
    assert (cost.store_a_month, cost.write, cost.read) == pytest.approx((0.023, 0.005, 0.998 * 0.0004))


def test_a_price_file_changes_what_it_names_and_may_price_a_label(tmp_path):
    (tmp_path / "prices").write_text('\ufeffdate = "2027-03"\n[efs]\ngb_month = 0.16\n[io2]\ngb_month = 2\n')
    prices = read_prices(str(tmp_path / "prices"))
    assert "2027-03" in prices.origin
    assert (prices.tariffs["efs"].gb_month, prices.tariffs["efs"].gb_read) == (0.16, 0.03)
    assert estimate(Counter([GIB]), prices, "io2", "ebs").store_a_month == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[s3", "not TOML"),
        ("gb_month = 1", "under a heading"),
        ("[s3]\nmonth = 1", "s3.month .* not one of gb_month"),
        ("[s3]\ngb_month = nan", "must be a number"),
        ('[s3]\ngb_month = "1"', "must be a number"),
    ],
)
def test_a_bad_price_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "prices").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_prices(str(tmp_path / "prices"))


def test_a_timing_with_a_retry_is_marked_and_loses_no_ranking():
    stalled = whole_target("stalled", [9, 9, 9])
    stalled.timings["large-write"].retried = stalled.sweep[1].timing.retried = 3
    found = results(whole_target("a", [1, 1, 1]), stalled)
    write = next(table for table in tables(found) if table.name == "large").rows[1]
    assert (write[1], write[3], write[-1]) == ("stalled", "3 retried, 0%", "about the same")
    pytest.importorskip("matplotlib")
    assert "stalled (retried)" in page(found)


def test_a_comparison_tells_a_change_from_noise():
    earlier = results(target("a", [4, 4, 4]), target("b", [1, 2, 3]))
    found = changes(earlier, [target("a", [2, 2, 2]), target("b", [2.5, 2.5, 4]), target("new", [1, 1, 1])])
    assert [(c.label, c.measurement, c.before, c.now, c.speed_up, c.within_spread) for c in found[:4]] == [
        ("a", "tree-write", 25, 50, 2, False),
        ("a", "large-write", 16, 32, 2, False),
        ("a", "stat-p50", 4, 2, 2, None),
        ("b", "tree-write", 50, 40, 0.8, True),
    ]
    assert len(found) == 6
    assert changes(results(target("a", [4, 4])), [target("a", [2, 2])])[0].within_spread is None


@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8"), (2, "utf-16")])
def test_stored_results_come_back_whole(tmp_path, indent, encoding):
    saved = results(target("a", [1.5, 2.5]))
    lines = [{"event": "plan"}, saved.as_dict() | {"added_later": 1}]
    (tmp_path / "old").write_text("\n".join(json.dumps(line, indent=indent) for line in lines), encoding)
    assert read_results(str(tmp_path / "old")) == saved


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ('"version": 1', '"version": 2', "version 2; this efsync reads 1"),
        ('"summary"', '"plan"', "no summary line"),
        ("[1.5, 2.5]", "[]", "holds no measurement"),
        ("[1.5, 2.5]", "[0]", "holds no measurement"),
        ("[1.5, 2.5]", "[NaN]", "seconds is missing or of the wrong kind"),
        ('"label": "a"', '"label": 1', "label is missing or of the wrong kind"),
        ('{"event"', "event", "not the output of"),
    ],
)
def test_damaged_results_are_refused_with_their_cause(tmp_path, good, bad, cause):
    (tmp_path / "old").write_text(json.dumps(results(target("a", [1.5, 2.5])).as_dict()).replace(good, bad))
    with pytest.raises(UsageError, match=cause):
        read_results(str(tmp_path / "old"))


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = Counter(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_loads_nothing_and_keeps_names_as_text():
    pytest.importorskip("matplotlib")
    name = "_<script>$\\f$ & 名\x1b"
    targets = [whole_target(name, [1, 2, 3]), whole_target("b", [5, 5, 5])]
    report = Parsed(page(dataclasses.replace(results(*targets), answer=answer(targets))))
    assert report.tags["svg"] == 4 and not report.tags["script"]
    assert all(link.startswith("#") for link in report.links)
    shown = name.replace("\x1b", "\\x1b")
    assert any(f"small files, {shown} is fastest" in text for text in report.texts)
    assert report.texts.count(shown) >= report.tags["svg"] + report.tags["table"]
