from collections import Counter

import pytest

from unprior.errors import UsageError
from unprior.stroop.settings import StimulusOptions
from unprior.stroop.stimuli import Item, load_stimuli

HEADER = "word,target,distractor,neutrals\n"


@pytest.fixture
def load(tmp_path):
    """Load stimuli, writing any option that is given as text to a file first."""

    def load(**options):
        for name in {"items", "styles", "pool"} & options.keys():
            (tmp_path / f"{name}.csv").write_bytes(options[name].encode())
            options[name] = tmp_path / f"{name}.csv"
        return load_stimuli(StimulusOptions(**options))

    return load


def test_bundled_stimuli_are_balanced_and_well_formed(load):
    stimuli = load()
    families = Counter(item.family for item in stimuli.items)
    assert families == dict.fromkeys(["antonym", "arbitrary", "polysemy", "domain"], 52)
    assert len(stimuli.styles) == 4
    for item in stimuli.items:
        words = {item.word, item.target, item.distractor, *item.neutrals}
        assert len(words) == 9
        # An answer that stood in a template would be primed by it.
        for style in stimuli.styles:
            literal = style.template.format(word="", target="", relation=item.relation)
            assert not words & {word.strip('.,:"') for word in literal.lower().split()}, item


def test_three_columns_are_enough(load):
    pool = "word\nthing\nPort\nsocket\nunit\n"
    (item,) = load(items="word,target,distractor\nport,socket,harbour\n", pool=pool).items
    assert (item.family, item.relation) == ("other", "a word related to")
    assert sorted(item.neutrals) == ["thing", "unit"]


def test_listed_neutrals_and_phrases_are_tidied(load):
    items = HEADER + "null, ice\N{NO-BREAK SPACE} cream ,None,a | b||a|e\u0301\n"
    assert load(items=items).items == [Item("null", "ice cream", "None", ("a", "b", "é"))]
    assert load(items=items, neutrals=2).items[0].neutrals == ("a", "b")


def test_subsets_nest_and_keep_their_neutrals(load):
    everything, five, two = load().items, load(per_family=5).items, load(per_family=2).items
    assert set(two) < set(five) < set(everything)
    assert set(Counter(item.family for item in five).values()) == {5}
    assert [item.neutrals for item in load(neutrals=3).items] == [
        item.neutrals[:3] for item in everything
    ]


def test_families_and_styles_are_chosen_by_name(load):
    stimuli = load(only_family=["domain"], only_style=["game", "manual"])
    assert {item.family for item in stimuli.items} == {"domain"}
    assert [style.name for style in stimuli.styles] == ["game", "manual"]
    with pytest.raises(UsageError, match="no family 'legal': choose from antonym, arbitrary"):
        load(only_family=["legal"])


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n"])
def test_line_breaks_in_a_template(load, line_break):
    styles = f'style,template\nplain,"{{word}} is {{target}}.{line_break}So {{word}} is "\n'
    assert load(styles=styles).styles[0].template == "{word} is {target}.\nSo {word} is"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("cat,dog,dog,", "both 'dog'"),
        ("cat,dog,pet,box|cat", "its own neutral"),
        ("a,b,c,", "repeats an earlier row"),
        ("cat,,pet,", "is empty"),
    ],
)
def test_a_faulty_item_is_located(load, row, message):
    with pytest.raises(UsageError, match=rf"items\.csv.* 3.*{message}"):
        load(items=f"{HEADER}a,b,c,\n{row}\n")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,{word} is {target} so {wrod} is", "unknown placeholder {wrod}"),
        ("b,{word} is {target} so {word.upper} is", "unknown placeholder"),
        ("b,{word} is {target} so {word:>9} is", "unknown placeholder"),
        ("b,{word} is {target} so {word is", "unmatched brace"),
        ("b,{word} is {target}", "ask about {word} again"),
        ("b,{word} or {word} is {target}", "ask about {word} again"),
        ("b,{word} so {word} is", "must define"),
        ("a,{word} is {target} so {word} is", "names an earlier style"),
    ],
)
def test_a_faulty_style_is_located(load, row, message):
    with pytest.raises(UsageError, match=rf"styles\.csv.* 3.*{message}"):
        load(styles=f"style,template\na,{{word}} {{target}} {{word}}\n{row}\n")
