import pandas as pd
import pytest

from unprior.stroop.behaviour.effects import effects_of, summarise

PUBLISHED_COLUMNS = {
    "interference": "stroop_effect",
    "conflict_margin": "conflict_score",
    "neutral_margin": "neutral_mean",
    "prior_strength": "lexical_distractor_advantage_{}",
    "answer_prior": "answer_prior_target_minus_distractor_{}",
}


def row(item="a", family="antonym", distance=0, conflict=(-4, -3)):
    return {
        **dict.fromkeys(["item", "word", "target", "distractor"], item),
        "family": family,
        "style": "plain",
        "distance": distance,
        "tokens": [2, 1],
        "prior_probe": [-10, -2],
        "answer_cue": [-8, -9],
        "conflict": conflict,
        "neutrals": {"x": [-2, -7], "y": [-6, -5]},
    }


def test_one_row_worked_by_hand():
    (effect,) = effects_of([row()]).to_dict("records")
    expected = {
        "conflict_margin": -1,
        "neutral_margin": 2,
        "interference": 3,
        "prior_strength": 8,
        "answer_prior": 1,
        "distractor_wins": 1,
        "distractor_wins_neutral": 0.5,
        "conflict_margin_per_token": 1,
        "interference_per_token": 3,
        "prior_strength_per_token": 3,
        "token_difference": 1,
    }
    assert {name: effect[name] for name in expected} == expected


def test_distance_is_compared_within_items_and_kept_out_of_the_other_groups():
    rows = [
        row(item, family, distance, conflict=(-effect - distance / 100, -2))
        for distance in (100, 0, 20)
        for family, effects in {"antonym": (1, 3), "domain": (5, 7)}.items()
        for item, effect in zip((family + "1", family + "2"), effects, strict=True)
    ]
    summary = summarise(effects_of(rows))
    assert summary["overall"]["interference"].mean == 4
    assert summary["ratio_to_antonym"]["domain"].mean == pytest.approx(3)
    assert list(summary["by_distance"]) == ["0", "20", "100"]
    change = summary["by_distance"]["100"]["change"]
    assert (change.low, change.mean, change.high) == pytest.approx((1, 1, 1))


def test_no_ratio_to_antonyms_that_show_no_interference():
    rows = [row("a", conflict=(0, -9)), row("b"), row("c", "domain")]
    assert summarise(effects_of(rows))["ratio_to_antonym"] == {}


@pytest.fixture(scope="module")
def recomputed(paper_data):
    """Our effects, from the published log-probabilities of each prompt for Qwen2.5-1.5B."""
    file = paper_data / "published" / "behavior_condition_scores_qwen25_15b_base.csv"
    scores = pd.read_csv(file, keep_default_na=False)
    rows = []
    for item, prompts in scores.groupby("item_id"):
        first, pairs = prompts.iloc[0], {}
        for prompt in prompts.itertuples():
            pair = [prompt.sum_logprob_target, prompt.sum_logprob_distractor]
            pairs.setdefault(prompt.prompt_style, {})[prompt.neutral_word] = pair
        shared = {
            **first[["word", "target", "distractor"]],
            "item": item,
            "family": first.conflict_type,
            "distance": 0,
            "tokens": [first.n_cont_tokens_target, first.n_cont_tokens_distractor],
            "prior_probe": pairs.pop("lexical_prior")[""],
            "answer_cue": pairs.pop("answer_prior")[""],
        }
        rows += [
            shared | {"style": style, "conflict": by_word.pop(""), "neutrals": by_word}
            for style, by_word in pairs.items()
        ]
    return effects_of(rows)


@pytest.mark.parametrize(("scoring", "suffix"), [("sum", ""), ("mean", "_per_token")])
def test_published_scores_give_the_published_effects(paper_data, recomputed, scoring, suffix):
    published = pd.read_csv(paper_data / "published" / "behavior_effects_qwen25_15b_base.csv")
    published = published[published.score_mode == f"{scoring}_logprob"]
    both = recomputed.merge(
        published, left_on=["item", "style"], right_on=["item_id", "prompt_style"]
    )
    assert len(both) == len(recomputed) == 704
    columns = {ours + suffix: theirs.format(scoring) for ours, theirs in PUBLISHED_COLUMNS.items()}
    columns["zipf_difference"] = "target_minus_distractor_zipf"
    columns["token_difference"] = "target_minus_distractor_tokens"
    for ours, theirs in columns.items():
        assert list(both[ours]) == pytest.approx(list(both[theirs]), abs=1e-5), ours


def test_family_means_match_and_item_intervals_are_wider(paper_data, recomputed):
    published = pd.read_csv(paper_data / "published/behavior_summary_by_model_conflict_type.csv")
    published = published.query("model_key == 'qwen25_15b_base' and score_mode == 'sum_logprob'")
    by_family = summarise(recomputed)["by_family"]
    assert len(published) == len(by_family) == 4
    for theirs in published.itertuples():
        ours = by_family[theirs.conflict_type]
        assert ours["interference"].mean == pytest.approx(theirs.mean)
        assert ours["positive_share"].mean == pytest.approx(theirs.positive_fraction)
        assert ours["interference"].low < theirs.ci_low < theirs.ci_high < ours["interference"].high
