"""Tells from an English prompt's wording whether it leaves a choice of answers.

Probabilities cannot: a model that is unsure of a fact looks just like one that has a choice. A
question is taken to ask for a fact unless it shows otherwise, since a repeated answer does less
harm than a wrong one. Code, a correction, a label and a summary count as facts too.
"""

import re
from typing import Literal

Wording = Literal["choice", "fact", "unclear"]

MOST_READ = 2000  # characters at each end of a prompt, where its request stands

_SENTENCES = re.compile(r"[^.?!:\n\uff1f\u061f]+[.?!:\uff1f\u061f]?")
_ASKING = r"who|whom|whose|what|which|when|where|why|how"
_PRAISE = "good|great|nice|cool|fun|funny|popular|famous|healthy|tasty|cheap|classic|catchy|cute"
_TASTES = (
    "beautiful|interesting|fun|exciting|delicious|inspiring|important|influential|useful|iconic|"
    "romantic|relaxing|annoying|boring|impressive|memorable|challenging|difficult|suited|suitable|"
    "comfortable|reliable|talented|rewarding|enjoyable|surprising|fascinating|attractive|famous"
)
_FACT = re.compile(
    rf"""^\W*(?:please\ )?(?:
        (?:(?:in|on|at|of|to|for|from|by|with)\ )?(?:{_ASKING})\b(?!.*[.!:]$)
      | (?:name|give|tell|state|list|find|identify|say|write|provide)(?:\ me|\ us|\ down)?
        \ (?:the|{_ASKING})\b(?!\ (?:\w+\ )?(?:answer|name|word|number)\ (?:only|alone))
      | (?:translate|calculate|compute|solve|convert|spell|define|classify|extract|count)\b
    ) | [?\uff1f\u061f]$ | \d\ ?[+*=\u00d7]""",
    re.VERBOSE,
)
_CHOICE = re.compile(
    rf"""\b(?:random|randomly|favou?rite|should\ (?:i|we)|(?:i|we)\ should|example|ideas?)\b
      | \b(?:there|have|know)\ an?\ (?:{_PRAISE}|tip)\b
      | (?<!\bwon\ )(?<!\bfor\ )\b(?:best|worst)\b(?!-|\ known)
      | \b(?:make-believe|fictional|imaginary|made-up|(?:und|ov)errated|(?:is|are)\ better)\b
      | \b(?:cool|funni|cut|nic|pretti|tasti|scari|sadd|weird|strang|crazi|ugli|cozi|wis|smart
          |easi|tough|healthi|catchi)est\b
      | \bthe\ (?:hardest\b.*\ to|greatest\b.*\ (?:of\ all\ time|ever|in\ history)
          |(?:first\ thing|(?:top|ideal|perfect)(?:\ [\w-]+){{1,2}})\ (?:to|i|you|we))\b
      | \b(?:most|least)\ (?:well-)?(?:{_TASTES})\b
      | \bwhat\ (?:\w+\ )?(?:can|could|might)\ (?:i|we|you)\b
      | \b(?:you\ (?:think|like|prefer|recommend|suggest|pick|choose)|would\ you\ rather|opinion)\b
      | \b(?:what|which|where|who)\b.*\ would\ you\b
      | \b(?:an?|my|our)\ (?:[\w-]+\ ){{0,3}}(?:story|plot|poem|joke|novel|song|tale|haiku|riddle)\b
      | \b(?:write|give\ me|tell\ me)
        \ the\ (?:name|title|opening|first|plot)(?:\ \w+){{0,4}}\ (?:of|for)\ an?\b
      | \b(?:{_ASKING})(?:['\u2019]s|\ is|\ are|\ was|\ would\ be|\ could\ be)
        \ (?:an?|one|two|three|five|some|something|someone|your)\b""",
    re.VERBOSE,
)
_INVITATION = re.compile(
    r"""(?:^|[.?!:,\n]|\b(?:you|you\ to|please|and|me|let['\u2019]s))[ "'*-]*
        (?:(?:now|just|then)\ )?
        \b(?:invent|imagine|suggest|brainstorm|compose|recommend|(?:make|come)\ up)\b
      | \b(?:pick|choose|give\ me)\ one\b(?!\ (?:word|number|sentence))
      | (?:^|[.?!:\n]\ ?|\b(?:you|please|just|randomly)\ )
        (?:name|write|tell|give|pick|choose|create|generate|think\ of|list|share|provide|design
          |select|roll|flip|toss|draw|spin|mention|propose|plan)(?:\ me|\ us)?
        \ (?:an?|any|another|one|two|three|four|five|ten|\d+|some|something|someone)
        \ (?!(?:[\w-]+\ ){0,2}(?:answer|reply|response|explanation|reason|decimal)
           |(?:single\ )?(?:word|number|sentence)s?(?:\ only|\.|$))""",
    re.VERBOSE,
)
_CLOSED = re.compile(
    rf"""\bhow\ (?:many|much)\b | \bcalculate\b | \b(?:what|which)\ (?:year|dose|dosage)\b
      | ^\W*(?:is|are|was|were|do|does|did|has|have|can|could|would|will)\ (?!you\b|there\b)
      | ^\W*(?:please\ )?(?:(?:correct|fix|proofread|label|sort|summari[sz]e|explain)\b
          | (?:continue|complete)\ th(?:e|is)\ (?:sequence|series|pattern))
      | ^\W*what(?:['\u2019]s|\ is)\ an?\ (?!(?:{_PRAISE})\b)(?:\w+\ )?\w+\?""",
    re.VERBOSE,
)
# These read like invitations, but another word in the answer makes it wrong.
_EXACT = re.compile(
    r"""\b(?:write|give|create|generate|provide|implement)(?:\ me|\ us)?\ an?
        \ (?:(?!about\b|of\b|for\b|with\b|on\b|that\b)[\w+#-]+\ ){0,3}
        (?:function|query|regex|regular\ expression|command|program|exact|list\ of\ (?:the|all)
          |(?:python|javascript|java|sql|bash|shell)\ (?:script|class|statement|snippet|one-liner)
          |(?:summary|biography|definition|translation)\ of(?!\ an?\b))\b""",
    re.VERBOSE,
)
_OPEN_ENDED = re.compile(
    r"""^\W*(?:please\ )?(?:describe|continue|rewrite|rephrase|paraphrase|draft|craft)\b
      | ^\W*(?:one|an?|some|something)\ .*\b(?:you|i)\ (?:might|could|can|would)\b | \brecipe\b
      | (?:\b(?:need|want|for|upon|here\ is)
          |(?:^|\band\ )(?:name|write|pick|choose|say|state|think\ of))
        \ (?:an?|some|something|someone)\b
        \ (?!(?:[\w-]+\ ){0,2}(?:answer|reply|response|question|explanation|reason)\b)""",
    re.VERBOSE,
)
_QUIZ = re.compile(r"\btrue or false\b|(?:^|[\s(])a[.)] [^\n]{,200}[\s(]b[.)] ")
# "Currency of Peru", "I need the symbol for tin" and "Its capital is" are questions too.
_LOOKUP = re.compile(
    r"""^(?=.{,80}$)(?:.*\bthe\b.*\b(?:of|for)|\W*\w+\ of)\b
      | \b(?:is|was|are|were):?$ | ___ | \banswer\b""",
    re.VERBOSE,
)

_PROSE = re.compile(
    r"""\b(?:write|tell|compose|draft|craft)(?:\ me|\ us)?\ (?:an?|one)\ (?:[\w-]+\ ){0,3}
        (?:story|tale|poem|essay|letter|email|paragraph|article|scene|dialogue|speech|review)\b""",
    re.VERBOSE,
)
_CATEGORY = re.compile(
    r"""(?:^|[.?!]\ |\byou\ )(?:name|list|pick|choose|suggest|give\ me|tell\ me|think\ of)
        \ (?:an?|one|any)\ (?:(?:kind|type)\ of\ )?(?:\w+\ )?\w+(?:[.?!]|$)""",
    re.VERBOSE,
)


def names_a_category(prompt: str) -> bool:
    """Whether any member will do: "Name a tree", but not "Name a tree that bears acorns"."""
    return bool(_CATEGORY.search(_ends_of(prompt)))


def asks_for_prose(prompt: str) -> bool:
    """Whether the answer is a long text, whose first word need not be what sets it apart."""
    return bool(_PROSE.search(_ends_of(prompt)))


def _ends_of(prompt: str) -> str:
    if len(prompt) > 2 * MOST_READ:
        prompt = f"{prompt[:MOST_READ]}\n{prompt[-MOST_READ:]}"
    return prompt.lower()


def wording_of(prompt: str) -> Wording:
    """An invitation outweighs a question of fact, which outweighs a mere hint at a choice."""
    prompt = _ends_of(prompt)
    if _EXACT.search(prompt) and not asks_for_prose(prompt):
        return "fact"
    if _INVITATION.search(prompt):
        return "choice"
    sentences = [sentence.strip() for sentence in _SENTENCES.findall(prompt)]
    if _QUIZ.search(prompt) or any(map(_asks_for_a_fact, sentences)):
        return "fact"
    if any(_CHOICE.search(each) or _OPEN_ENDED.search(each) for each in sentences):
        return "choice"
    return "fact" if any(map(_LOOKUP.search, sentences[-2:])) else "unclear"


def _asks_for_a_fact(sentence: str) -> bool:
    return bool(
        _CLOSED.search(sentence) or (_FACT.search(sentence) and not _CHOICE.search(sentence))
    )
