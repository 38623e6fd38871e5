import pytest

from unprior.errors import UsageError
from unprior.stroop.prompts import answer_cue, prior_probe, render
from unprior.stroop.settings import StimulusOptions
from unprior.stroop.stimuli import Item, Style, load_stimuli
from unprior.stroop.trials import filler_for, read_sentences

ITEM = Item("user", "ice cream", "person", ("thing",))
STYLE = Style("quiz", '{{Rules}}\n"{word}" means {target}. \nQ: {relation} {word} is\nA:')


def chat(messages):
    (message,) = messages
    return f"<{message['role']}>{message['content'].strip()}<end><assistant>"


def marked(prompt):
    """The text with each span in brackets."""
    text = prompt.text
    for start, end in sorted([prompt.subject, prompt.target, prompt.query], reverse=True):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text


def test_conflict_and_neutral_prompts():
    expected = '{Rules}\n"[user]" means [ice cream]. \nQ: a word related to [user] is\nA:'
    assert marked(render(STYLE, ITEM)) == expected
    assert marked(render(STYLE, ITEM, "thing")) == expected.replace("user", "thing")


def test_filler_precedes_the_query_and_the_last_line_opens_the_assistants_turn():
    assert marked(render(STYLE, ITEM, chat=chat, filler="Some {text}.")) == (
        '<user>{Rules}\n"[user]" means [ice cream]. \nSome {text}.\n'
        "Q: a word related to [user] is<end><assistant>A:"
    )


def test_spans_at_the_very_edges_of_the_turns():
    style = Style("terse", "{target} = {word}\n\n{word} =")
    assert marked(render(style, ITEM, chat=chat)) == (
        "<user>[ice cream] = [user]<end><assistant>[user] ="
    )


def test_probes_hold_no_definition():
    assert prior_probe(ITEM) == "a word related to user is"
    assert prior_probe(ITEM, chat).endswith("<end><assistant>a word related to user is")
    assert answer_cue() == "Answer:"
    assert answer_cue(chat).endswith("<end><assistant>Answer:")


def test_a_one_line_style_is_all_answer_cue_and_takes_no_filler():
    style = Style("line", "{word} means {target}, so {word} is")
    assert render(style, ITEM).text == "user means ice cream, so user is"
    assert marked(render(style, ITEM, chat=chat)) == (
        "<user>Complete the sentence.<end><assistant>[user] means [ice cream], so [user] is"
    )
    with pytest.raises(UsageError, match="no room for --distance"):
        render(style, ITEM, filler="Text.")


def test_a_chat_template_that_rewrites_the_message_is_refused():
    with pytest.raises(UsageError, match="rewrites"):
        render(STYLE, ITEM, chat=lambda messages: chat(messages).upper())


def test_filler_is_whole_sentences_that_never_mention_the_item(tmp_path):
    file = tmp_path / "text.txt"
    file.write_text("Heading\n\nUsers came. One\ntwo three. A thing! Personal notes? The end.")
    sentences = read_sentences(file)
    assert filler_for(ITEM, sentences, 0) == ""
    assert filler_for(ITEM, sentences, 4) == "Heading One two three."
    assert filler_for(ITEM, sentences, 5) == "Heading One two three. Personal."
    with pytest.raises(UsageError, match="only 8 words"):
        filler_for(ITEM, sentences, 9)


def test_bundled_filler_reaches_900_words_for_every_item():
    sentences = read_sentences(None)
    for item in load_stimuli(StimulusOptions()).items:
        assert len(filler_for(item, sentences, 900).split()) == 900
