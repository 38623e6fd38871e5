"""From the margins of the sweep and of the controls to estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from unprior.runs.folder import Record
from unprior.stroop.mechanism.recovery import SiteChoice, SiteChooser, SweepSample
from unprior.stroop.mechanism.sites import GROUPS, TRIPLET, Point

CONDITIONS = ("clean", "matched", "same_target", "swap", "mismatch")
CONTROLS = CONDITIONS[2:]
BREAKDOWNS = ("family", "style", "alignment")
QUANTITIES = ("target_logit", "distractor_logit", "target_log_p", "distractor_log_p")


def summarise(
    sample: SweepSample,
    held_out: SweepSample,
    controls: Mapping[str, Record],
    chooser: SiteChooser,
    choice: SiteChoice,
    seed: int,
) -> Record:
    """Whatever depends on the chosen site describes the held-out half alone."""

    def at_site(samples: Mapping[str, SweepSample]) -> Record:
        return {name: _at_site(each, choice, controls) for name, each in samples.items()}

    points = chooser.points
    layers = range(points[-1].layer + 1)
    return {
        "layers_without_resid_mid": [n for n in layers if Point("resid_mid", n) not in points],
        "site": points[choice.at]._asdict()
        | {"best_pair": choice.pair, "from_layer": chooser.from_layer},
        "swept": {
            name: each.describe() | {"splits": chooser.over_splits(each, seed)}
            for name, each in _filtered(sample).items()
        },
        "aligned": {name: len(each.rows) for name, each in sample.split_by("alignment").items()},
        "held_out": at_site(_filtered(held_out)),
        **{f"by_{column}": at_site(held_out.split_by(column)) for column in BREAKDOWNS},
    }


def trial_table(sample: SweepSample, held_out: SweepSample, choice: SiteChoice) -> pd.DataFrame:
    """A row for each trial, with each group's patched margin at the chosen site."""
    table = pd.DataFrame(sample.rows).drop(columns=["id", "patched"])
    patched = {group: [row["patched"][group][choice.at] for row in sample.rows] for group in GROUPS}
    return table.assign(
        held_out=table["item"].isin(held_out.items),
        **{f"patched {group}": margins for group, margins in patched.items()},
    )


def depth_curves(sample: SweepSample, points: Sequence[Point]) -> pd.DataFrame:
    """A row for each filter, group and site. `resid_post` repeats the next `resid_pre`."""
    rows = []
    for name, each in _filtered(sample).items():
        for group in GROUPS:
            for point, gains in zip(points, each.gains[group], strict=True):
                recovery, low, high = astuple(each.recovery(gains))
                rows += [
                    {"filter": name, "group": group, **alias._asdict(), "depth": alias.depth}
                    | {"recovery": recovery, "low": low, "high": high, "flag": each.flag}
                    for alias in point.names
                ]
    return pd.DataFrame(rows)


def _filtered(sample: SweepSample) -> dict[str, SweepSample]:
    """Return the sample whole, and with only the rows that have Δ > 0, if any do."""
    samples = {"all": sample, "positive": sample.where(lambda row: row["interference"] > 0)}
    return {name: each for name, each in samples.items() if each.rows}


def _at_site(sample: SweepSample, choice: SiteChoice, controls: Mapping[str, Record]) -> Record:
    """`lead` is the triplet's recovery less the chosen pair's."""
    gains = {group: sample.gains[group][choice.at] for group in GROUPS}
    return sample.describe() | {
        "groups": {group: sample.recovery(gains[group]) for group in GROUPS},
        "lead": sample.recovery(gains[TRIPLET] - gains[choice.pair]),
        "conditions": _conditions(sample, controls),
    }


def _conditions(sample: SweepSample, controls: Mapping[str, Record]) -> dict[str, Record]:
    """Each condition, on the rows that have a donor for it."""

    def served(name: str) -> SweepSample:
        return sample.where(lambda row: controls[row["id"]]["draws"][name])

    return {
        name: _condition(each, [controls[row["id"]] for row in each.rows], name)
        for name in CONDITIONS
        if (each := served(name)).rows
    }


def _condition(sample: SweepSample, controls: Sequence[Record], name: str) -> Record:
    def changes(condition: str) -> np.ndarray:
        """From the corrupted run, averaged over a row's draws: [quantity, row]."""
        means = [np.mean(row["draws"][condition], axis=0) - row["corrupted"] for row in controls]
        return np.transpose(means)

    def estimates(values: np.ndarray) -> Record:
        named = dict(zip(QUANTITIES, values, strict=True)) | {"margin": _margin(values)}
        return {quantity: sample.mean(column) for quantity, column in named.items()}

    change = changes(name)
    result = sample.describe() | {
        "recovery": sample.recovery(_margin(change)),
        "change": estimates(change),
    }
    if name in CONTROLS:
        difference = change - changes("matched")
        result["against_matched"] = estimates(difference)
        result["rows_below_matched"] = int((_margin(difference) < -sample.noise).sum())
    if name == "mismatch":
        draws = np.transpose([row["draws"][name] for row in controls])  # [quantity, draw, row]
        recoveries = sample.ratio(_margin(draws) - sample.column("corrupted"))
        result["best_derangement"] = float(recoveries.max())
    return result


def _margin(values: np.ndarray) -> np.ndarray:
    *_, target, distractor = values
    return target - distractor
