from pathlib import Path

import pytest
import yaml

from unprior.errors import UsageError
from unprior.inputs.yaml import yaml_documents


def read(text):
    return yaml_documents(text, Path("g.yml"))


def test_merges_are_pyyamls():
    text = "a: &a {x: p, y: q}\nb: &b {y: r, z: s}\nc: {<<: [*a, *b], x: t}\n---\n- u"
    assert read(text) == list(yaml.safe_load_all(text))


def test_text_stays_text_and_tags_build_nothing():
    text = "no: 007\nnull: ~\nquoted: 'null'\ntag: !!python/name:os.getcwd x\nn: [&a 1, &a 2, *a]"
    assert read(text) == [{"no": "007", "null": "", "quoted": "null", "tag": "x", "n": [*"122"]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 100_000, "line 1: .*nest"),
        (f"a: &a {'[' * 30}{']' * 30}\nb: {'[' * 30}*a{']' * 30}", "line 2: nested over 50"),
        ("a: *b", "line 1: .b refers to no finished anchor"),
        ("[a]: b", "line 1: a key is a list"),
    ],
    ids=["deep", "deep by an alias", "no anchor", "key"],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(UsageError, match=f"g.yml, {message}"):
        read(text)
