"""A hooked model gives what its own forward pass gives."""

import pytest
import tiny
import torch

import unprior

STEM = "The keeper of the lighthouse climbed the stairs, and a small boat came in"
PROMPTS = [STEM, "0123456789 " + STEM, STEM + " with the tide"]
PAIRS = [(prompt, " cat sat") for prompt in PROMPTS]
GREEDY = unprior.Sampling(temperature=0)
slowly = pytest.mark.filterwarnings("ignore:a hook on")


def at_ten(_, __, states):
    states[:, 10] = 0


def far_if_there(_, __, states):
    if states.shape[1] > 30:
        states[:, 30] = 5


def at_the_last(_, __, states):
    return torch.cat([states[:, :-1], states[:, -1:] + 3], 1)


def in_the_first_row(_, __, states):
    states[0] += 1


def plus_the_first(_, __, states):
    return states + states[:, :1]


def steering(_, __, states):
    return states + torch.linspace(-2, 2, states.shape[-1])


def assert_exact(built, model):
    tokenizer = tiny.tokenizer()
    expected = [tiny.plain_score(built, tokenizer, *pair) for pair in PAIRS]
    assert unprior.score(model, PAIRS) == pytest.approx(expected, abs=2e-4)
    results = unprior.generate(model, PROMPTS, GREEDY, max_tokens=4, chat=False)
    greedy = [tiny.plain_greedy(built, tokenizer.encode(prompt), 4) for prompt in PROMPTS]
    assert [sample.token_ids for [sample] in results] == greedy


@pytest.mark.parametrize("name", ["llama", "lfm2"])
@pytest.mark.parametrize(
    "hook", [at_ten, far_if_there, at_the_last, in_the_first_row, plus_the_first]
)
def test_a_hook_that_works_by_position_sees_whole_texts(name, hook):
    built = tiny.network(name)
    model = unprior.Model(built, tiny.tokenizer())
    with built.model.layers[1].register_forward_hook(hook):
        with pytest.warns(UserWarning, match="model.layers.1 depends on where a token stands"):
            assert list(model.declined) == ["batching"]
        assert_exact(built, model)
    assert "batching" not in model.declined


@pytest.mark.parametrize("hook", [steering, lambda *_: None, lambda _, __, states: states + 0])
def test_a_hook_that_treats_tokens_alike_keeps_the_tree(hook):
    built = tiny.network()
    built.model.layers[1].register_forward_hook(hook)
    model = unprior.Model(built, tiny.tokenizer())
    assert_exact(built, model)
    assert model.path == "tree"


@slowly
@pytest.mark.parametrize("first", [steering, lambda *_: None])
def test_a_hook_that_is_switched_later_is_noticed(first):
    built, hooks = tiny.network(), [first]
    built.model.layers[1].register_forward_hook(lambda *given: hooks[-1](*given))
    model = unprior.Model(built, tiny.tokenizer())
    assert_exact(built, model)
    hooks.append(at_ten)
    assert_exact(built, model)


@slowly
def test_a_hook_that_a_word_sets_off_sees_whole_texts():
    built, word = tiny.network(), tiny.tokenizer().encode("The keeper")[-1]

    def after_the_word(_, tokens, states):
        return states + (tokens[0] == word).cummax(1).values[..., None] * torch.linspace(-1, 1, 32)

    built.model.embed_tokens.register_forward_hook(after_the_word)
    assert_exact(built, unprior.Model(built, tiny.tokenizer()))


@slowly
@pytest.mark.parametrize("switched_later", [False, True])
def test_patching_under_a_hook_that_works_by_position(switched_later):
    built, on = tiny.network(), [not switched_later]
    built.model.layers[1].register_forward_hook(lambda *given: at_ten(*given) if on[0] else None)
    model, tokenizer = unprior.Model(built, tiny.tokenizer()), tiny.tokenizer()
    on[0] = True
    clean, corrupted = (f"The {word} 0123456789 and the" for word in ("cat", "mat"))
    grid = unprior.patch(model, clean, corrupted, " cat", " mat", layers=[1], positions=[2, 10])

    block, kept = built.model.layers[1], []
    with block.register_forward_pre_hook(lambda _, given: kept.append(given[0].clone())):
        tiny.plain_logits(built, tokenizer.encode(clean), [])
    for column, position in enumerate([2, 10]):

        def put(_, given, position=position):
            given[0][:, position] = kept[0][:, position]

        with block.register_forward_pre_hook(put):
            cat, mat = (tiny.plain_score(built, tokenizer, corrupted, w) for w in (" cat", " mat"))
        assert grid.margins[0, column].item() == pytest.approx(cat - mat, abs=2e-4)


@slowly
@pytest.mark.parametrize("hook", [at_ten, far_if_there, at_the_last, steering, lambda *_: None])
def test_a_global_hook_is_checked_when_it_is_added(hook):
    built = tiny.network()
    model = unprior.Model(built, tiny.tokenizer())

    def on_each_mlp(module, *given):
        return hook(module, *given) if isinstance(module, type(built.model.layers[0].mlp)) else None

    with torch.nn.modules.module.register_module_forward_hook(on_each_mlp):
        assert_exact(built, model)
        assert (model.path == "tree") == (hook.__name__ in ("<lambda>", "steering"))
    assert (model.declined, model.path) == ({}, "tree")
