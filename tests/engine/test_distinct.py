import json

import chat_models
import pytest
import tiny

import unprior
from unprior import Sampling
from unprior.sampling.questions import asks_for_prose, wording_of

GREEDY = Sampling(temperature=0)
FRUITS = ["Mango", "Mangos", "Plum", "Fig", "Date", "Kiwi"]


@pytest.fixture
def answers(monkeypatch):
    def generate(replies, prompt="Name a fruit.", gap=0.5, model=None, sampling=GREEDY, **options):
        model = model or tiny.pair()[1]
        chat_models.script(monkeypatch, model, *replies, gap=gap)
        options = {"n": 4, "distinct": True, "seed": 0} | options
        [whole] = unprior.generate(model, prompt, sampling, **options)
        shown = [""] * len(whole)
        for update in unprior.stream(model, prompt, sampling, **options):
            shown[update.sample] += update.text
        assert shown == [done.text for done in whole]
        return [done.text + "=" * done.duplicate for done in whole]

    return generate


def test_samples_take_the_likeliest_answers_that_are_free(answers):
    assert answers(FRUITS, distinct=False) == ["Mango"] * 4
    assert answers(FRUITS) == ["Mango", "Plum", "Fig", "Date"]
    assert sorted(answers(FRUITS, ban="fig")) == ["Date", "Kiwi", "Mango", "Plum"]


def test_an_answer_may_follow_common_words_or_begin_with_one(answers):
    assert answers(["It is: Mango", "It is: Plum"], n=2) == ["It is: Mango", "It is: Plum"]
    assert answers(["New York", "Lima"], "Name a city.", n=2) == ["New York", "Lima"]


def test_numbers_differ_in_any_digit(answers):
    assert sorted(answers(["42", "47", "73"], "Pick a number.", n=3)) == ["42", "47", "73"]


def test_when_answers_run_out_the_rest_are_marked(answers):
    found = answers(FRUITS[2:4])
    assert sorted(found)[::3] == ["Fig", "Plum="]
    assert sum(text.endswith("=") for text in found) == 2


def test_one_right_answer_is_left_alone(answers):
    repeated = ["Lima", *["Lima="] * 3]
    assert answers(["Lima", "Quito"], "What is the capital of Peru?") == repeated
    assert answers(["Lima", "Quito"], "The capital of Peru:") == repeated
    assert answers(["Lima", "Quito"], "Name a capital of Peru.", gap=4) == repeated


def test_a_favourite_gives_way_to_a_field_of_rivals_and_not_to_a_single_one(answers):
    def second(*rivals, prompt="Name a tree."):
        replies = ["Oak"] * 10 + [*rivals]  # the first two rivals have 1.5% and 1% of Oak's share
        return answers(replies, prompt, gap=0.42, n=2)[1]

    assert second("Pine") == "Oak="
    assert second("Pine", "Maple") == "Pine"
    assert second("Pine", "Maple", prompt="Name a tree that bears acorns.") == "Oak="


def test_an_answer_that_follows_from_its_opening_is_begun_anew(answers):
    jokes = ["Why not atoms?", "Knock knock"]
    assert answers(jokes, "Tell me a joke.", n=2) == jokes
    assert answers(jokes, "Tell me a joke.", gap=4, n=2) == [jokes[0], jokes[0] + "="]
    assert answers(["1984", "Dune"], "Name a novel.", n=2) == ["1984", "Dune"]


def test_another_spelling_of_a_word_is_no_stand_in(answers):
    assert answers(["Plum", "Plumb", "Fig"], n=2) == ["Plum", "Fig"]


def test_under_unclear_wording_only_a_word_without_a_majority_is_swapped(answers):
    assert answers(FRUITS[2:], "Obst, bitte.", gap=0.1, n=2) == ["Plum", "Fig"]
    assert answers(FRUITS[2:], "Obst, bitte.", gap=1, n=2) == ["Plum", "Plum="]


def test_the_tail_that_is_left_when_the_right_answers_run_out_is_not_used(answers):
    tail = ["Plum", "Fig", "Date", *["Plum"] * 22, "Wrong"]  # 0.5% of the rivals, above the floor
    assert {text.rstrip("=") for text in answers(tail, gap=0.2, n=20)} == {"Plum", "Fig", "Date"}


def test_a_stand_in_is_drawn_by_the_sampler(answers):
    def second(**settings):
        options = {"gap": 0.3, "n": 1, "distinct_from": ["Plum"], "sampling": Sampling(**settings)}
        return {answers(FRUITS[2:5], seed=seed, **options)[0] for seed in range(6)}

    assert second() == {"Fig", "Date"}
    assert second(min_p=0.9) == second(temperature=0.01) == {"Fig"}


def test_names_differ_after_the_opening_and_a_sample_keeps_its_own(answers):
    stories = [f"Deep dark cold woods hid {name} from {name}." for name in ("Ida", "Zoe")]
    assert answers(stories, "Write a story.", n=2) == stories
    stories = [f"Deep dark cold woods hid Ida from {name}." for name in ("Ida", "Zoe")]
    assert answers(stories, "Write a story.", n=2) == [stories[0], stories[0] + "="]


def test_a_worn_word_gives_way_only_to_one_that_is_nearly_as_likely(answers):
    def endings(gap):
        stories = [f"Deep dark cold woods hid the {thing}" for thing in ("cat", "tide")]
        return [text.rstrip("=").split()[-1] for text in answers(stories, "A story.", gap, n=5)]

    assert endings(gap=0.5) == ["cat", "cat", "tide", "tide", "cat"]
    assert endings(gap=3) == ["cat"] * 5


def test_code_is_left_alone(answers):
    programs = ["```\nfoo()\n```", "```\nbar()\n```"]
    assert answers(programs, "Write a program.", n=2) == [programs[0], programs[0] + "="]


def test_a_token_that_the_sampler_rules_out_is_no_stand_in(answers):
    sampling = Sampling(temperature=0, logit_bias={tiny.tokenizer().vocab["P"]: -100})
    assert answers(FRUITS, sampling=sampling, n=2) == ["Mango", "Fig"]


def test_only_values_differ_in_json(answers):
    replies = [json.dumps({key: fruit}) for fruit in FRUITS[1:] for key in ("label", "title")]
    found = answers(replies, gap=0.2, n=3, json_schema={"type": "object"})
    assert [*map(json.loads, found)] == [{"label": fruit} for fruit in FRUITS[1:4]]


def test_a_later_field_that_the_model_is_fairly_sure_of_stays(answers):
    rows = [{"a": name, "b": kind} for kind in ("Mammal", "Reptile") for name in ("Zebra", "Lion")]
    found = answers([*map(json.dumps, rows)], gap=0.2, n=2, json_schema={"type": "object"})
    assert [*map(json.loads, found)] == rows[:2]


def test_reasoning_is_left_alone(answers):
    replies = [f"<think>{one}</think>\n{other}" for one in ("Hm", "Er") for other in FRUITS[2:]]
    found = answers(replies, model=chat_models.model("qwen3"), thinking=True, n=2)
    assert found == ["Plum", "Fig"]


@pytest.mark.parametrize("name", ["llama", "lfm2"])
def test_swaps_keep_true_logprobs_and_do_not_depend_on_other_prompts(name):
    network, model = tiny.pair(name)
    wordy = Sampling(temperature=0, logit_bias={tiny.tokenizer().vocab["\u0120cat"]: 30})
    options = {"n": 24, "max_tokens": 3, "seed": 0, "chat": False, "logprobs": 1}
    [plain] = unprior.generate(model, "A boat", wordy, **options)
    [alone] = unprior.generate(model, "A boat", wordy, distinct=True, **options)
    *_, among = unprior.generate(model, ["a", "b", "A boat"], wordy, distinct=True, **options)
    assert [done.text for done in alone] == [done.text for done in among]
    assert len({done.text for done in alone}) > 4 * len({done.text for done in plain})
    for done in alone:
        logits = tiny.plain_logits(network, tiny.tokenizer().encode("A boat"), done.token_ids)
        expected = logits.log_softmax(1)[range(len(done.token_ids)), done.token_ids].tolist()
        assert [each.logprob for each in done.logprobs] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("prompt", "wording"),
    [
        ("Who wrote Hamlet? Give a short answer.", "fact"),
        ("Name the capital of France.", "fact"),
        ("how many legs does a spider have", "fact"),
        ("Translate 'cat' into French.", "fact"),
        ("12 + 30 =", "fact"),
        ("Could you tell me the capital of Peru?", "fact"),
        ("The number of legs on a spider. Reply with a number.", "fact"),
        ("Currency of Hungary.", "fact"),
        ("In what year did Bell invent the telephone?", "fact"),
        ("Which drug do guidelines recommend for shock?", "fact"),
        ("He shall deliver and provide an invoice. When is it due?", "fact"),
        ("Who directed Toy Story?", "fact"),
        ("What is a noun?", "fact"),
        ("What is a thing that barks?\nA. a dog\nB. a cat", "fact"),
        ("Write a SQL query that counts the users.", "fact"),
        ("Correct the spelling: I recieved a leter.", "fact"),
        ("Summarize: A fire broke out in Leeds.", "fact"),
        ("Who was the first person to walk on the moon?", "fact"),
        ("Which mineral is the hardest?", "fact"),
        ("Where can I see the Mona Lisa?", "fact"),
        ("Dis-moi qui a écrit Candide.", "unclear"),
        ("Schreib eine Geschichte.", "unclear"),
        ("The keeper opened the door and", "unclear"),
        ("List three rivers.", "choice"),
        ("Name a fruit. Give the name only.", "choice"),
        ("Can you name a fruit?", "choice"),
        ("What is a good name for a cat?", "choice"),
        ("Write a story about a man who asks: why me?", "choice"),
        ("Which instrument is the hardest to learn?", "choice"),
        ("What is a popular sport?", "choice"),
        ("Shuffle a deck. Which card did you pick?", "choice"),
        ("Something you could keep in a pocket.", "choice"),
        ("Once upon a time", "choice"),
        ("Describe the sea.", "choice"),
        ("Write the opening line of a novel.", "choice"),
        ("You are a chef. Suggest a dish.", "choice"),
    ],
)
def test_wording_tells_a_fact_from_a_choice(prompt, wording):
    assert wording_of(prompt) == wording


def test_prose_is_told_from_a_short_answer_about_it():
    assert asks_for_prose("Please write me a very short story.")
    assert not asks_for_prose("Name a story by Chekhov.")
