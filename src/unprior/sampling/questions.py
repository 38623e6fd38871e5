"""Tells from an English prompt's wording whether it leaves a choice of answers.

Probabilities cannot: a model that is unsure of a fact looks just like one that has a choice. In
doubt the answer is no, since a repeated answer does less harm than a wrong one.
"""

import re

MOST_READ = 2000  # characters at each end of a prompt, where its request stands

_SENTENCES = re.compile(r"[^.?!:\n]+[.?!:]?")
_ASKING = r"who|whom|whose|what|which|when|where|why|how"
_FACT = re.compile(
    rf"""^\W*(?:please\ )?(?:
        (?:(?:in|on|at|of|to|for|from|by|with)\ )?(?:{_ASKING})\b(?!.*[.!:]$)
      | (?:name|give|tell|state|list|find|identify|say|write|provide)(?:\ me|\ us|\ down)?
        \ (?:the|{_ASKING})\b(?!\ (?:\w+\ )?(?:answer|name|word|number)\ (?:only|alone))
      | (?:translate|calculate|compute|solve|convert|spell|define|classify|extract|count)\b
    ) | \?$ | \d\ ?[+*=\u00d7]""",
    re.VERBOSE,
)
_CHOICE = re.compile(
    rf"""\b(?:random|randomly|favou?rite|should\ (?:i|we)|example|ideas?|best)\b
      | \b(?:you\ think|(?:what|which|where)\b.*\ would\ you|opinion|story|plot|poem|joke)\b
      | \b(?:{_ASKING})(?:['\u2019]s|\ is|\ are|\ was)\ (?:an?|one|some|something|your)\b""",
    re.VERBOSE,
)
_INVITATION = re.compile(
    r"""\b(?:invent|imagine|suggest|brainstorm|compose|recommend|make\ up|come\ up)\b
      | \b(?:pick|choose|give\ me)\ one\b(?!\ (?:word|number|sentence))
      | (?:^|[.?!:\n]\ ?|\b(?:you|please|and)\ )
        (?:name|write|tell|give|pick|choose|create|generate|think\ of)(?:\ me|\ us)?
        \ (?:an?|one|some)\ (?!(?:[\w-]+\ ){0,2}(?:answer|reply|response|explanation|reason)
                             |(?:single\ )?(?:word|number|sentence)(?:\ only|\.|$))""",
    re.VERBOSE,
)
_CLOSED = re.compile(
    r"""\bhow\ (?:many|much)\b | \bcalculate\b
      | ^\W*(?:is|are|was|were|do|does|did|has|have|can|could|would|will)\ (?!you\b|there\b)""",
    re.VERBOSE,
)
_OPEN_ENDED = re.compile(
    r"""^\W*(?:please\ )?(?:describe|continue|rewrite|rephrase|paraphrase|draft|craft)\b
      | ^(?:(?!\bthe\b).)*?(?<!\bwith\ )(?<!\bin\ )(?<!\bas\ )\b(?:an?|some|something|someone)\b
        \ (?!(?:[\w-]+\ ){0,2}(?:answer|reply|response|question|explanation|reason)\b)""",
    re.VERBOSE,
)


def leaves_a_choice(prompt: str) -> bool:
    """Whether the prompt invites a choice, or else hints at one and asks no question of fact."""
    if len(prompt) > 2 * MOST_READ:
        prompt = f"{prompt[:MOST_READ]}\n{prompt[-MOST_READ:]}"
    prompt = prompt.lower()
    if _INVITATION.search(prompt):
        return True
    sentences = [sentence.strip() for sentence in _SENTENCES.findall(prompt)]
    if any(map(_asks_for_a_fact, sentences)):
        return False
    return any(_CHOICE.search(each) or _OPEN_ENDED.search(each) for each in sentences)


def _asks_for_a_fact(sentence: str) -> bool:
    return bool(
        _CLOSED.search(sentence) or (_FACT.search(sentence) and not _CHOICE.search(sentence))
    )
