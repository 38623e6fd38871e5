"""The statistics, on scores whose truth is known."""

import json
import math
import shlex

import numpy as np
import pytest
import tiny
from scipy import stats

from unprior import Sampling
from unprior.cli.main import main
from unprior.diversity.conditions import grid, parse_condition
from unprior.diversity.metrics.scores import GAIN, MEANINGS, Paired, Scores, summarise
from unprior.diversity.settings import SweepOptions
from unprior.diversity.sweeping.finding import command
from unprior.diversity.sweeping.matching import gain_per_point, match_temperature
from unprior.diversity.sweeping.plots import sweep_plots
from unprior.diversity.sweeping.recommendation import Trade, finalists, pareto_front, recommend
from unprior.runs.report import Report
from unprior.runs.statistics import sign_flip_test


class Simulated(Scores):
    """Its gain is a number with noise, and needs no texts."""

    def against(self, other, metric):
        return super().against(other, "distinct_2" if metric == GAIN else metric)


def simulate(random, truth, replies, accuracy=0.7):
    """`truth` holds each setting's gain, loss in points, and fall in log-probability."""
    scores = {}
    for name, (gain, loss, nats) in truth.items():
        values = {
            "distinct_2": random.normal(0.7 + gain, 0.02, 24),
            "accuracy": random.binomial(replies, accuracy - loss / 100, 48) / replies,
            "logprob": random.normal(-1 - nats, 0.05, 24),
        }
        scores[name] = Simulated({}, {metric: dict(enumerate(v)) for metric, v in values.items()})
    return scores


def verdict_on(settings, seed=0, accuracy=0.7, **options):
    random, truth = np.random.default_rng(seed), {"baseline": (0, 0, 0)} | settings

    def resample(names):
        return simulate(random, {name: truth[name] for name in names}, 64, accuracy)

    options = SweepOptions(confirm_samples=64, **options)
    return recommend(simulate(random, truth, 16, accuracy), options, resample)


def test_recommends_the_most_variety_within_the_budget():
    settings = {"mild": (0.03, 0, 0.1), "good": (0.1, 2, 0.2), "costly": (0.2, 30, 0.3)}
    settings |= {"nonsense": (0.29, 0, 3)}
    assert verdict_on(settings)["setting"] == "good"
    assert verdict_on(settings)["ties"] == []
    assert verdict_on(settings, budget=40)["setting"] == "costly"
    assert verdict_on(settings, max_perplexity=50)["setting"] == "nonsense"


def test_names_what_it_cannot_tell_from_the_winner():
    verdict = verdict_on({"one": (0.1, 0, 0), "twin": (0.1, 0, 0)})
    assert {verdict["setting"], *verdict["ties"]} == {"one", "twin"}


@pytest.mark.parametrize("trade", [(0, 0, 0), (0.1, 10.5, 0)], ids=["no gain", "over budget"])
def test_the_luckiest_of_many_is_seldom_recommended(trade):
    settings = {f"setting {number}": trade for number in range(20)}
    verdicts = [verdict_on(settings, seed) for seed in range(40)]
    assert sum(verdict["status"] == "cannot tell" for verdict in verdicts) >= 20
    assert sum(verdict["status"] == "recommended" for verdict in verdicts) <= 4


def test_a_budget_that_nonsense_would_meet_recommends_nothing():
    assert verdict_on({"any": (0.1, 0, 0)}, accuracy=0.05)["status"] == "tasks too hard"


def test_no_loss_seen_is_not_no_loss():
    verdict = verdict_on({"any": (0.1, 0, 0)}, accuracy=1, budget=0)
    assert verdict["status"] == "cannot tell"
    assert verdict["finalists"]["any"]["worst_case"].loss == pytest.approx(300 / (48 * 64), 0.01)


def test_sign_flip_test():
    assert sign_flip_test([1, 2, 3, 4, 5, 0]) == 2 / 32
    assert sign_flip_test([0.1, 0.2, -0.3]) == sign_flip_test([0, 0]) == 1
    assert math.isnan(sign_flip_test([]))
    values = np.random.default_rng(0).normal(0.4, 1, 16)
    for some, tolerance in ((values[:10], 1e-12), (values, 0.01)):
        exact = stats.permutation_test(
            (some,), np.mean, permutation_type="samples", n_resamples=np.inf
        )
        assert sign_flip_test(some) == pytest.approx(exact.pvalue, abs=tolerance)


def test_only_a_share_of_samples_has_an_interval_where_all_agree():
    zeros = dict.fromkeys(range(6), 0.0)
    found = Scores({}, {"accuracy_code": zeros, "xtc_acted": zeros}).estimates()
    assert found["accuracy_code"].high == pytest.approx(1.96**2 / (6 + 1.96**2), abs=1e-4)
    assert found["xtc_acted"].high == 0


def test_holm_adjustment():
    def scores(wins):
        return Scores({}, {"metric": {prompt: float(prompt < wins) for prompt in range(8)}})

    results = summarise({name: scores(name) for name in (0, 8, 5, 4)}, baseline=0)
    adjusted = [results[name]["change"]["metric"]["p_holm"] for name in (8, 5, 4)]
    assert adjusted == [3 * 2 / 256, 2 * 2 / 32, 2 / 16]


@pytest.mark.parametrize("truth", [0.8, 1.0, 1.07, 1.22, 1.4])
def test_finds_the_matching_temperature(truth):
    def distinct(temperature):
        return 1 - math.exp(-1.5 * temperature**2)

    found = match_temperature(distinct(truth), {1.0: distinct(1)}, distinct)
    assert abs(distinct(found) - distinct(truth)) <= 0.1 * abs(distinct(truth) - distinct(1))


def test_gain_per_point():
    distinct = Paired(np.full(10, 0.55), np.full(10, 0.5))
    sure = gain_per_point(distinct, Paired(np.full(10, 0.75), np.full(10, 0.8)))
    assert (sure.mean, sure.low, sure.high) == pytest.approx((2, 2, 2))
    doubtful = gain_per_point(
        distinct, Paired(np.array([0, 0, 1, 1, 1.0]), np.array([1, 1, 0, 1, 1.0]))
    )
    assert doubtful.mean == pytest.approx(0.5)
    assert 0 < doubtful.low < 0.5 and doubtful.high == math.inf


def test_pareto_front():
    points = {"a": (0, 0), "b": (5, 2), "beaten": (4, 3), "c": (9, 8), "worse": (5, 4)}
    assert pareto_front(points | {"unknown": (math.nan, 0)}) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("moved", "shown"),
    [(MEANINGS, ["accuracy", "threshold"]), ("repeat_trigram_rate", ["repetition"])],
)
def test_only_the_plots_with_a_difference_are_drawn(moved, shown):
    def scores(rise):
        metrics = (MEANINGS, "accuracy", "distinct_2", "repeat_trigram_rate")
        return Scores({}, {m: dict.fromkeys(range(7), 0.5 + rise * (m == moved)) for m in metrics})

    cells = dict.fromkeys(grid([0.5, 1], [0.1, 0.2]), scores(0.25))
    results = summarise({"baseline": scores(0)} | cells, "baseline")
    for name, result in results.items():
        result["sampling"] = parse_condition(name).model_dump(exclude_defaults=True)
    verdict = {"budget": 10, "setting": None}
    plots = sweep_plots({"conditions": results, "recommendation": verdict, "default": None})
    assert [plot.title.split()[-1] for plot in plots] == shown
    assert Report("", "", plots=plots).html().count("<svg") == len(shown)


def test_of_twins_that_gain_alike_the_cheaper_is_the_finalist():
    trades = {"strong": Trade(0.1, 3, 0), "strong,pause": Trade(0.1, 1, 0)}
    assert finalists(trades, SweepOptions()) == ["strong,pause"]


@pytest.mark.parametrize("name", ["temperature=1.1", "strong", "hot,no_pause", "min_p=0.1"])
def test_the_advised_command_samples_as_the_sweep_did(name, tmp_path, capsys):
    folder = tmp_path / "my model"
    tiny.network().save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    measured = parse_condition(name)
    summary = {
        "recommendation": {"setting": name, "ties": [], "status": "recommended"},
        "conditions": {name: {"sampling": measured.model_dump(exclude_defaults=True)}},
        "settings": {"n": 2},
        "model": {"name": str(folder), "architecture": "llama"},
    }
    assert main([*shlex.split(command(summary))[1:], "--json", "--max-tokens=1"]) == 0
    assert Sampling(**json.loads(capsys.readouterr().out)["sampling"]) == measured.sampling
