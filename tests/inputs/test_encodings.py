"""Text is read rightly or refused."""

from contextlib import suppress
from pathlib import Path

import pytest

from unprior.errors import UsageError
from unprior.inputs.files import decode

WESTERN = [
    "cat ™\n",
    "coding: cp1252 é",
    "Écris un poème sur l’été à Noël.\nOù est passé le garçon ?\n",
    "Gebühr;der fällige Betrag für die Überlassung\nStraße;öffentlicher Weg\n",
    "Ação,parte do capital\nPreço,valor da prestação\n",
    "Kirjoita tarina pöllöstä, joka ei pidä yöstä.\n",
    "It’s late… write “goodbye”.\n",
    "def f(x): return {x[0]: 'é'}  # ~~~ $$$ ^^^ |||\n",
]
ODD = [
    "é",
    "\x1b[0m é",
    "«Où? À l’été…»",
    "þáði ————— ½",
    "word\n½\n",
    "AÇÃO, IRMÃ",
    "hääyö",
    "5°C,±3 µm\n",
]
RUSSIAN = ["Привет, мир", "щипцы,щи\n", "Плата,сумма\n", "Напиши рассказ про маяк.\n"]
JAPANESE = ["こんにちは", "料金,契約の金額\n", "灯台についての物語を書いてください。\n"]
ENGLISH = "Fee,the amount payable under this agreement\n"


def read(text, encoding, named=None):
    return decode(text.encode(encoding), Path("t.txt"), named)


def lengths(text):
    """Alone, repeated, and once among a few or many lines of English."""
    line = text.removesuffix("\n") + "\n"
    return [text, line * 200, *(ENGLISH * n + line + ENGLISH * n for n in (3, 12, 300))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_always_read(encoding):
    for short in ["", *WESTERN, *ODD, *RUSSIAN, *JAPANESE]:
        for text in lengths(short):
            assert read(text, encoding) == text


@pytest.mark.parametrize("short", WESTERN)
def test_western_text_is_read(short):
    for text in lengths(short):
        assert read(text, "cp1252") == text


@pytest.mark.parametrize("short", ODD)
def test_western_text_that_is_mostly_accents_and_signs_is_read_or_refused(short):
    for text in lengths(short):
        with suppress(UsageError):
            assert read(text, "cp1252") == text


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [("cp1251", RUSSIAN), ("koi8-r", RUSSIAN), ("shift_jis", JAPANESE), ("euc_jp", JAPANESE)],
)
def test_cyrillic_and_japanese_are_refused_until_their_encoding_is_named(encoding, texts):
    for text in (text for short in texts for text in lengths(short)):
        with pytest.raises(UsageError, match="name its encoding"):
            read(text, encoding)
        assert read(text, encoding, named=encoding) == text
