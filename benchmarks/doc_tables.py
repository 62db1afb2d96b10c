"""The benchmarks' records as the tables of the docs. Each function yields a header, then rows."""

import numpy as np
from records import read_record
from scipy.stats import binomtest, gamma
from tower_model import FOLDS, TITLES

from mmfire.experiments.render import percent

SMOKE_MODELS = ["Paper's method", "Improved, 0.2.0 recipe"]


def training():
    yield ["MS-FRCNN's schedule", "Training, minutes", "Whole command, minutes", "Peak memory, GB"]
    for key, title in (("blocked", "Default"), ("short", "Short")):
        run = read_record("training")[key]
        minutes = run["training"]["seconds"] / 60, run["wall_seconds"] / 60
        figures = (f"{value:.1f}" for value in (*minutes, run["peak_gb"]))
        yield [f"{title}, {run['training']['crops']:,} crops", *figures]


def _beside_peer(case, title):
    yield [title, "ms", "AP50"]
    for name, row in read_record("deployment")[case].items():
        yield [name, f"{row['ms']:,.0f}", percent(row.get("ap50"))]


def speed_msfrcnn():
    return _beside_peer("msfrcnn", "MS-FRCNN at 1280x720")


def speed_native():
    return _beside_peer("native", "The int8 network at full resolution")


def speed_compact():
    yield ["JPEG", "Decoding alone", "One call for each", "A whole folder"]
    record = read_record("compact_card")["speed"]
    for key, title in (("fire_free", "4,000 pixels, no fire"), ("burning", "4K, with flames")):
        decoding, *ours = record[key].values()
        yield [title, f"{decoding:.0f}", *(f"{ms:.0f} ({ms / decoding:.1f}x)" for ms in ours)]


def _rates(counts):
    """The hits, and the false alarms, of one of the card's sets."""
    return [
        f"{percent(counts[part] / counts[whole])} ({counts[part]} of {counts[whole]})"
        if counts[whole]
        else "-"
        for part, whole in (("hits", "burning"), ("false_alarms", "fire_free"))
    ]


def _ap50(counts):
    return [percent(counts["ap50"].get(name)) for name in ("fire", "smoke")]


def unseen_sources():
    yield ["Pictures", "Fires found, %", "False alarms, %", "AP50, fire", "AP50, smoke"]
    record = read_record("compact_card")["alarms"]
    for key, title in {
        "aerial": "From the air",
        "ground": "From the ground",
        "tower": "From towers",
        "cloud and fog": "Cloud and fog",
        "night": "Towns at night",
        "FLAME": "FLAME (a known site)",
    }.items():
        yield [title, *_rates(record[key]), *_ap50(record[key])]


def poor_pictures():
    yield ["Pictures", "Fires found, %", "False alarms, %"]
    for title, counts in read_record("compact_card")["poor_pictures"].items():
        yield [title, *_rates(counts)]


def picture_limits():
    record = read_record("picture_limits")
    yield ["Photos of fires", "Found", "Missed, and unsupported", "Missed, but ok"]
    for change, hits in record["found"].items():
        outcomes = list(zip(hits, record["refused"][change], strict=True))
        counts = hits.count("1"), outcomes.count(("0", "1")), outcomes.count(("0", "0"))
        yield [change, *map(str, counts)]


def ordinary_pictures():
    yield ["Pictures", "Pass the checks"]
    for name, verdicts in read_record("picture_limits")["ordinary"].items():
        yield [name, f"{verdicts['passed']} of {sum(verdicts.values())}"]


def smallest_flame():
    record = read_record("compact_card")["smallest_flame"]
    yield ["The flame's longer side, in pixels", *record]
    yield ["Found", *("{found} of {flames}".format(**counts) for counts in record.values())]


def fine_tuning():
    yield ["Pictures", "Fires found, %", "False alarms, %", "AP50, fire", "AP50, smoke"]
    record = read_record("compact_card")["fine_tuning"]
    for key, title in (("photos", "The 50 photos"), ("elsewhere", "Other test sources")):
        for when in ("before", "after"):
            yield [f"{title}, {when}", *_rates(record[when][key]), *_ap50(record[when][key])]


def smoke_shortcuts():
    record = read_record("smoke_shortcuts")
    yield ["Recognition / false alerts", *SMOKE_MODELS]
    for key, title in {
        "as they are": "The clips as they are",
        "banner moved": "The banner moved to the clips without smoke",
        "flames painted out": "The flames painted out",
    }.items():
        rates = (record[model][key] for model in ("gmfoa_svm", "gmfoa_svm_plus"))
        yield [title, *(" / ".join(map(percent, pair.values())) for pair in rates)]


def smoke_speed():
    record = read_record("smoke_speed")
    yield ["Case", "Decoding and MOG2", *SMOKE_MODELS]
    for title, case, unit in (
        ("320x240", "320x240", "ms_a_frame"),
        ("320x240, a synthetic frame that is all motion", "all motion", "ms_a_frame"),
        ("1920x1080, where MOG2 alone runs at full size", "1920x1080", "ms_a_frame"),
        ("The whole process for 600 frames of 320x240, in seconds", "320x240", "process_seconds"),
    ):
        peer, *ours = (record[case][unit][key] for key in ("peer", "paper", "plus"))
        yield [title, f"{peer:.2f}", *(f"{time:.2f} ({time / peer:.2g})" for time in ours)]


def data_check():
    record = read_record("data_check")
    runs = [name for name, run in record["2,000 4K frames"].items() if isinstance(run, dict)]
    yield ["Images", *runs]
    for case, row in record.items():
        yield [case, *(f"{row[name]['seconds']:.3g} ({row[name]['megabytes']})" for name in runs)]


def interfaces():
    yield ["Command", "Seconds", "Peak MB"]
    for title, run in read_record("interfaces").items():
        yield [title, f"{run['seconds']:.2f}", f"{run['megabytes']:,}"]


def flight_places():
    yield ["Ground", "Views", "Inside the radius, %", "Median error, m", "Median radius, m"]
    for row in read_record("flight")["places"]:
        metres = (f"{row[key]:.0f}" for key in ("median_miss_m", "median_radius_m"))
        yield [row["ground"], str(row["views"]), percent(row["inside"]), *metres]


def watch():
    delay = read_record("watch")["delay"]
    yield [f"{delay['cameras']} streams of 1080p, for {delay['seconds']} s", "Median", "Longest"]
    for title, key in (
        ("From one check of a camera to the next, s", "gap"),
        ("From sending a checked frame to its result, s", "delay"),
    ):
        yield [title, *(f"{delay[f'{kind}_{key}']:.1f}" for kind in ("median", "longest"))]


def operator_page():
    record = read_record("operator_page")["page"]
    yield ["Measure", "Result"]
    for title, key in (("Until the page is usable", "usable"), ("To show an alarm", "show_alarm")):
        median, longest = (record[f"{kind}_seconds_to_{key}"] for kind in ("median", "longest"))
        yield [f"{title}: median and longest, s", f"{median:.2f} and {longest:.2f}"]
    yield [f"Fewer checks with {record['browsers']} open browsers, %", percent(record["slowdown"])]


def _tower_row(title, clips):
    """Intervals: Wilson's for the fires, and the exact Poisson one for the false alarms."""
    fires = [clip for clip in clips if clip["smoke"]]
    minutes = np.array([np.inf if (s := c["seconds_to_alarm"]) is None else s / 60 for c in fires])
    found, sure = int(np.isfinite(minutes).sum()), [clip["sure"] for clip in fires]
    interval = binomtest(found, len(fires)).proportion_ci(method="wilson")
    false = sum(clip["false_alarms"] for clip in clips)
    hours = sum(clip["clear_seconds"] for clip in clips) / 3600
    rates = 10 * np.nan_to_num(gamma.ppf([0.025, 0.975], [false, false + 1])) / hours
    median = np.median(minutes[sure])
    return [
        title,
        f"{found} of {len(fires)} ({100 * interval.low:.0f} to {100 * interval.high:.0f}%)",
        f"{median:.1f}" if np.isfinite(median) else "half are missed",
        f"{false} in {hours:.1f} h",
        f"{10 * false / hours:.1f} ({rates[0]:.1f} to {rates[1]:.1f})",
    ]


_TOWER_COLUMNS = ["Fires alarmed", "Median minutes", "False alarms", "For each 10 h"]


def tower_unseen():
    record = read_record("tower_model")
    yield ["Model", *_TOWER_COLUMNS]
    for name in filter(record.__contains__, TITLES):
        yield _tower_row(TITLES[name], [c for c in record[name] if c["site"] in FOLDS["A"]])


def tower_folds():
    clips = read_record("tower_model")["change_only"]
    yield ["Change network alone", *_TOWER_COLUMNS]
    for fold, sites in FOLDS.items():
        yield _tower_row(f"Fold {fold}", [clip for clip in clips if clip["site"] in sites])
    yield _tower_row("All nine sites", clips)


def tower_speed():
    record = read_record("tower_model")["speed"]
    yield ["Picture", "ms for a check"]
    yield from ([size, str(ms)] for size, ms in record.items() if size != "processor")
