"""Countries and American states, under the names that a clause or a reply may give them."""

import re

# Each country's first name is its own, and the rest are other ways to name it.
_COUNTRIES = """
    United States=United States of America=U.S.A=U.S=USA=US=America=American,
    United Kingdom=U.K=UK=Great Britain=Britain=British, England=English, Scotland=Scottish,
    Wales=Welsh, Ireland=Irish, France=French, Germany=German, Spain=Spanish, Portugal=Portuguese,
    Italy=Italian, Greece=Greek, Netherlands=Holland=Dutch, Belgium=Belgian, Luxembourg,
    Switzerland=Swiss, Austria=Austrian, Denmark=Danish, Norway=Norwegian, Sweden=Swedish,
    Finland=Finnish, Iceland=Icelandic, Poland=Polish, Hungary=Hungarian, Czechia=Czech,
    Romania=Romanian, Bulgaria=Bulgarian, Croatia=Croatian, Estonia=Estonian, Latvia=Latvian,
    Lithuania=Lithuanian, Slovakia=Slovak, Slovenia=Slovenian, Ukraine=Ukrainian, Russia=Russian,
    Turkey=Turkish, Cyprus=Cypriot, Malta=Maltese, Israel=Israeli, Egypt=Egyptian,
    Morocco=Moroccan, Nigeria=Nigerian, Ghana=Ghanaian, Kenya=Kenyan, Ethiopia=Ethiopian,
    Tanzania=Tanzanian, Namibia=Namibian, Zimbabwe=Zimbabwean, Liberia=Liberian,
    South Africa=South African, Saudi Arabia=Saudi, United Arab Emirates=UAE, Qatar=Qatari,
    India=Indian, Pakistan=Pakistani, Bangladesh=Bangladeshi, China=Chinese=PRC, Hong Kong,
    Taiwan=Taiwanese, Japan=Japanese, South Korea=South Korean=Korea=Korean,
    Singapore=Singaporean, Malaysia=Malaysian,
    Indonesia=Indonesian, Thailand=Thai, Vietnam=Vietnamese, Philippines=Philippine=Filipino,
    Australia=Australian, New Zealand, Fiji=Fijian, Canada=Canadian, Mexico=Mexican,
    Belize=Belizean, Panama=Panamanian, Jamaica=Jamaican, Bermuda=Bermudian, Bahamas=Bahamian,
    Barbados=Barbadian, Cayman Islands=Cayman, Brazil=Brazilian, Argentina=Argentine=Argentinian,
    Chile=Chilean, Peru=Peruvian, Colombia=Colombian, Uruguay=Uruguayan, Venezuela=Venezuelan
"""
_STATES = """
    Alabama, Alaska, Arizona, Arkansas, California, Colorado, Connecticut, Delaware, Florida,
    Georgia, Hawaii, Idaho, Illinois, Indiana, Iowa, Kansas, Kentucky, Louisiana, Maine, Maryland,
    Massachusetts, Michigan, Minnesota, Mississippi, Missouri, Montana, Nebraska, Nevada,
    New Hampshire, New Jersey, New Mexico, New York, North Carolina, North Dakota, Ohio, Oklahoma,
    Oregon, Pennsylvania, Rhode Island, South Carolina, South Dakota, Tennessee, Texas, Utah,
    Vermont, Virginia, Washington, West Virginia, Wisconsin, Wyoming
"""
STATES = frozenset(each.strip() for each in _STATES.split(","))
_OWN_NAMES = {
    name: names[0]
    for each in [*_COUNTRIES.split(","), *STATES]
    for names in [each.strip().split("=")]
    for name in names
}
COUNTRIES = frozenset(_OWN_NAMES.values()) - STATES
BRITISH = frozenset({"England", "Scotland", "Wales"})
PLACE = rf"\b(?:{'|'.join(map(re.escape, sorted(_OWN_NAMES, key=len, reverse=True)))})\b"
"""A pattern for any of the names."""


def with_own_names(text: str) -> str:
    """Put Norway for Norwegian, and United States for U.S."""
    return re.sub(PLACE, lambda name: _OWN_NAMES[name[0]], text)
