"""Glossaries as people keep them give the same entries, or a message that names the cause."""

import json
import re
import zipfile
from pathlib import Path

import docx
import matplotlib
import openpyxl
import pandas as pd
import pytest
import yaml
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from unprior.errors import UsageError
from unprior.stroop.glossary.formats.markup import plain_text
from unprior.stroop.glossary.mentions import TermIndex
from unprior.stroop.glossary.reading import read_glossary

SHARED = Path(__file__).parents[3] / "shared" / "data" / "glossaries"
COVER, PASS = "one guest at a meal", "the counter, where plates are checked"
CLEAN = {"Cover": COVER, "Pass": PASS}
RECORDS = [{"Term": term, "Definition": text} for term, text in CLEAN.items()]


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return read_glossary(tmp_path / name)

    return read


def pairs(glossary):
    return {entry.term: entry.definition.rstrip(".") for entry in glossary.entries}


SAME = {
    "named.csv": f'term,definition\nCover,{COVER}\nPass,"{PASS}"\n',
    "other-names.csv": f"Definitions\n\nNo;Meaning;Defined Term\n1;{COVER};Cover\n2;{PASS};Pass\n",
    "headless.tsv": f"Pass\t{PASS}\nCover\t{COVER}\n",
    "headless.csv": f"Pass;{PASS}\nCover;{COVER}\n",
    "foreign.csv": f"Begriff;Bedeutung\nCover;{COVER}\nPass;{PASS}\n",
    "titled.csv": f"Staff handbook;Spring\n\nCover;{COVER}\nPass;{PASS}\n",
    "dated.csv": f"Kitchen glossary;as of May 2024\nCover;{COVER}\nPass;{PASS}\n",
    "signed.csv": f"Kitchen words;by Ann de Vries\nCover;{COVER}\nPass;{PASS}\n",
    "excel.txt": f'Cover\t{COVER}\r\nPass\t"{PASS}"\r\n',
    "columns.txt": f"Kitchen words\n\nCover\t{COVER}\nBack of house\nPass\t{PASS}\n",
    "aligned.txt": f"Cover\t{COVER}\nPass\t\t{PASS}\n",
    "hanging.txt": f"Cover\tone guest\n\tat a meal\nPass\t{PASS}\n",
    "colons.txt": f"Cover:\t{COVER}\nPass:\t{PASS}\n",
    "numbered.txt": f"1.\tCover\t{COVER}\n2.\tPass\t{PASS}\n",
    "tabbed.txt": f'1.1\t"Cover" means {COVER}.\n1.2\t"Pass" means {PASS}.\n',
    "site.html": '<nav><h2>Contents</h2><p>All pages</nav><h2>Cover<a href="#c">&para;</a></h2>'
    f'<p title="a > b">{COVER}<h2>Pass<a href="#p">#</a></h2><p>{PASS}<footer>By us</footer>',
    "bold.html": f"<p><b>Cover</b><p>{COVER}<p><strong>Pass</strong> <p>{PASS}",
    "dashes.html": f"<p><b>Cover</b> &ndash; {COVER}<p><b>Pass</b>&nbsp;&mdash; {PASS}",
    "web.yml": f"Cover:\xa0{COVER}\nPass:\xa0{PASS}\n",
    "headings.md": f"# Kitchen\n\nOur words.\n\n## Cover\n{COVER}\n\n## Pass\n\n{PASS}\n",
    "section.md": f"## Use\n\nRead.\n\n## Glossary\n\n### Cover\n\n{COVER}\n\n### Pass\n\n{PASS}",
    "bold-alone.md": f"**Cover**\n\n{COVER}\n\n**Pass**\n\n{PASS}\n",
    "underlined.md": f"Cover\n-----\n{COVER}\n\nPass\n----\n{PASS}\n",
    "headed-list.md": f"## Cover\n: {COVER}\n\n## Pass\n: {PASS}\n",
    "bullets.txt": f"\uf0b7\tCover: {COVER}\n\uf0b7\tPass: {PASS}\n",
    "titled.md": f"|Ours|||\n-|-|-\nNo|Term|Meaning\n1|Cover|{COVER}\n2|Pass|{PASS}",
    "two-lines.txt": f"Cover\n{COVER}.\n\nPass\n{PASS}.\n",
    "dl.md": f"Text\n<dl>\n<dt>Cover</dt>\n\n<dd><p>{COVER}</dd>\n<dt>Pass<dd>{PASS}\n</dl>\nEnd.",
    "dl.html": f"<h1>Terms</h1><DL><dt><b>Cover</b><dd>{COVER}<dt>Pass:<dd>{PASS}</DL>",
    "table.html": "<style>p {a: b}</style><![if x]>" + pd.DataFrame(RECORDS).to_html(),
    "page.htm": f"<p>&ldquo;Cover&rdquo; means\n{COVER}.<p>Pay.<div>Pass means {PASS}.</div>",
    "code.md": f'```\n"X" means y\n```\n\nCover means {COVER}.\n\nPass means {PASS}.\n```\nz\n```',
    "chat.md": f'Here it is.\n\n```text\n"Cover" means {COVER}.\n"Pass" means {PASS}.\n```\n\nBye.',
    "lines.txt": f"Definitions\nCover means {COVER}\nPass means {PASS}.\n\nWe sign.",
    "table.txt": f'term,definition\nCover,{COVER}\nPass,"{PASS}"\n',
    "mapping.yml": yaml.dump(CLEAN),
    "records.yaml": yaml.dump({"title": "Ours", "terms": RECORDS}),
    "sections.yml": yaml.dump({"Front": {"Cover": {"def": COVER}}, "Back": [{"Pass": PASS}]}),
    "languages.yml": yaml.dump([{"de": RECORDS[0], "en": record} for record in RECORDS]),
    "aliases.yml": f"Cover: {{note: &a {COVER}, def: *a}}\nPass: {{<<: {{def: '{PASS}'}}}}",
    "mapping.json": json.dumps(CLEAN),
    "pairs.json": json.dumps(list(CLEAN.items())),
    "pandas.json": pd.DataFrame(RECORDS).to_json(),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "list.md": "# Terms\n\nSome prose.\n\n[Cover]{#c}\n:   one **guest**\nat a [meal](#m)\n"
    "Pass\n\n: the counter,\n\n    where plates are checked\n\nMore prose.\n",
    "table.md": f"| **Term** | Meaning |\n|:--|--|\n| `Cover` | {COVER} |\n| Pass | means {PASS} |",
    "unnamed.md": f"What | It is\n--|--\nCover | {COVER}\nPass | {PASS}\n",
    "bold.md": f"# Terms\n\n- **Cover**: {COVER}\n- **Pass** \u2014 {PASS}\n",
    "labels.txt": f"Cover: {COVER}\nPass - {PASS}\n",
    "straight.txt": f'1.1 "Cover" means {COVER}; and\n1.2 "Pass" shall mean {PASS}.\n2. Pay now.',
    "curly.txt": f"\u201cCover\u201d means one guest\nat a meal.\n\n\u2018Pass\u2019 means {PASS}.",
    "run-on.txt": f'Here, "Cover" means {COVER}; and the term "Pass" refers to {PASS}.',
    "unwrapped.txt": f'"Cover" means {COVER}.\nThe Host pays.\n"Pass", in a kitchen, means {PASS}.',
    "unquoted.md": f"**Cover** means {COVER}.\n\n**Pass** means {PASS}.\n\nThis means war.",
    "bracket.txt": f'Prices: {COVER} (the "Cover") and {PASS} (each, a \u201cPass\u201d).',
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_entries(read, name):
    assert pairs(read(name, SAME[name])) == CLEAN


def test_the_example_is_bundled_and_yields_to_a_file_of_that_name(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_checkout = Path(__file__).parents[2] / "examples" / "catering-agreement.md"
    assert read_glossary("example", "utf-16") == read_glossary(in_checkout)
    read("example", SAME["labels.txt"])
    assert pairs(read_glossary("example")) == CLEAN


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Our glossary",), ("Word", "Description"), *CLEAN.items()]:
        book.active.append(row)
    book.save(tmp_path / "g.xlsx")
    assert pairs(read_glossary(tmp_path / "g.xlsx")) == CLEAN


def test_word_document_with_runs_tracked_changes_lists_and_tables(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("\u201c")
    paragraph.add_run("Cover").bold = True
    paragraph.add_run("\u201d means ")
    for xml in (
        "<w:del {}><w:r><w:delText>no </w:delText></w:r></w:del>",
        f"<w:ins {{}}><w:r><w:t>{COVER}.</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(xml.format(nsdecls("w"))))
    for text in ('"Kit" means:', "tables; and", "chairs.", "The Host pays."):
        document.add_paragraph(text)
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = '"Pass"', f"means {PASS};"
    document.save(tmp_path / "c.docx")
    assert pairs(read_glossary(tmp_path / "c.docx")) == CLEAN | {"Kit": "tables; and chairs"}


def test_a_contract_with_pointers_lists_and_things_that_are_not_definitions(read):
    glossary = read(
        "c.md",
        'This deed is between Acme Inc., a Delaware company ("Seller"), and B. Jones (the "Buyer").'
        '\n\nGoods are sold "as is" (see "Risks").\n\n**Payment**: due in May.\n\n'
        '"Buyer" has the meaning given above.\n\n"Tax" has the meaning given in Schedule 1.\n\n'
        '"Loss" or "Losses" means:\n\n(a) damage; and\n\n(b) theft.\n\n(c) The Buyer insures.',
    )
    assert pairs(glossary) == {
        "Seller": "Acme Inc., a Delaware company",
        "Buyer": "B. Jones",
        "Tax": "the meaning given in Schedule 1",
        "Loss": "(a) damage; and (b) theft",
        "Losses": "(a) damage; and (b) theft",
    }
    assert [entry.term for entry in glossary.entries if entry.points_elsewhere] == ["Tax"]
    assert [each.term for each in glossary.skipped] == ["Payment", "Buyer"]


SIZES = "<table><tr><td>S<td>small<tr><td>L<td>large</table>"
SYMBOLS = "a<b and c>d, *net* of `tax` &amp; __x__ [y](z) <i>w</i>"
NESTED_LIST = (
    "<dl>\n<dt>Cover</dt><dd>one guest\n<dl><dt>Seat</dt><dd>a chair</dd>\n</dl>\nat a meal</dd>\n"
    f"<dt>Pass</dt><dd>{PASS}</dd>\n</dl>"
)
WHOLE = {
    "wrapped.txt": (
        '"Fee" means the sum in clause\n4.2 for twelve\n(12) months of\n**Support** work.\n\nEnd.',
        {"Fee": "the sum in clause 4.2 for twelve (12) months of Support work"},
    ),
    "dense.txt": ('"Fee" means what B Inc.\ncharges.', {"Fee": "what B Inc. charges"}),
    "paged.txt": ('"Fee" means a long\n\n- 2 -\n\n\fprice.', {"Fee": "a long price"}),
    "bullets.md": ('Here, "Box" means:\n\n- A tin\n- A bin\n\nPay.', {"Box": "- A tin - A bin"}),
    "next.txt": ('"Fee" means a price;\n\n1.2 The Buyer pays.', {"Fee": "a price"}),
    "inner.txt": (
        '"Kin" means one we own, where "own" means hold.\n\n"Dad" means one ("own" means rule) up.',
        {
            "Kin": 'one we own, where "own" means hold',
            "own": "hold",
            "Dad": 'one ("own" means rule) up',
        },
    ),
    "verbs.txt": (
        '"Day" is a weekday.\n"Debt" of a firm, at a date, means dues.\n"Unit" - means a flat.\n'
        "Change in Control means a sale.\nTier 1 Support means help.\nPay by any means is fine.",
        {"Day": "a weekday", "Debt": "dues", "Unit": "a flat"}
        | {"Change in Control": "a sale", "Tier 1 Support": "help"},
    ),
    "brackets.txt": (
        'Goods (e.g., the "Hot" line) go. Bob (known as "Buyer", and together with Al, the "Two").',
        {"Buyer": "Bob"},
    ),
    "parties.txt": (
        'It is made by Al Ltd, a company registered at: 1 Quay, Hull (the "Host"), and Bo, N.A., '
        'as agent (the "Agent"), under an order of the Board of Trade and Industry (the "BTI"). '
        'It starts on 1 May 2024 (the "Start Date").',
        {"Host": "Al Ltd, a company registered at: 1 Quay, Hull", "Agent": "Bo, N.A., as agent"}
        | {"BTI": "Board of Trade and Industry", "Start Date": "1 May 2024"},
    ),
    "contents.txt": (
        'DEFINITIONS\n\nSECTION 1\nTerms\t\xa0\t1\nSECTION 2\nFees\t12\n\n"Fee" means a price.',
        {"Fee": "a price"},
    ),
    "no-dash.yml": (
        "- term: Fee\n  definition: a price\n  term: Kit\n  definition: pots",
        {"Fee": "a price", "Kit": "pots"},
    ),
    "announced.md": (
        'Acme (the "Seller") agrees.\n\n## 1. Definitions\n\n**Fee:** the price.\n\n## 2. Terms\n\n'
        "**Payment:** due in May.\n\nWe sign.",
        {"Seller": "Acme", "Fee": "the price"},
    ),
    "labels.txt": (
        'Cover: one guest\n  at a meal: any\nPass: here "pass" means counter\nKit: tables\n',
        {"Cover": "one guest at a meal: any", "Pass": 'here "pass" means counter', "Kit": "tables"},
    ),
    "emphasis.md": (
        "**A**  \nfirst\n\n- *B*: second\n- `C`: these:\n  - x\n  - y\n- **D** (old): 2*3 or 4*5",
        {"A": "first", "B": "second", "C": "these: - x - y", "D (old)": "2*3 or 4*5"},
    ),
    "semicolons.csv": (
        'Fee,"a sum; net"\nKit,pots; pans',
        {"Fee": "a sum; net", "Kit": "pots; pans"},
    ),
    "button.txt": (
        'Use the green button ("OK") to get a licence key ("Key").',
        {"Key": "a licence key"},
    ),
    "stop.txt": (
        '"Loss" means any of the following.\n\n(a) Damage.\n\n(b) Theft.\n\n'
        '1.1 "Fee" means a sum.\n\n- in cash; or\n- in kind.\n\n'
        '1.2 "Kit" means pots.\n\n(a) We pay.',
        {"Loss": "any of the following. (a) Damage. (b) Theft"}
        | {"Fee": "a sum. - in cash; or - in kind", "Kit": "pots"},
    ),
    "contract.md": ('## Parties\n\nAl (the "Host").\n\n## Payment\n\nIn May.', {"Host": "Al"}),
    "a-to-z.md": (
        "# Glossary\n## A\n### Ant\nAn insect\n### Ape\nA beast: big\n## C\n### C#\nA language",
        {"Ant": "An insect", "Ape": "A beast: big", "C#": "A language"},
    ),
    "code.html": (
        "<dl><dt><code>__init__</code><dd>R&amp;D's &amp;lt; &lt;b&gt; <code>*a*[0]</code></dl>",
        {"__init__": "R&D's &lt; <b> *a*[0]"},
    ),
    "inner-list.html": (NESTED_LIST, {"Cover": COVER, "Seat": "a chair", "Pass": PASS}),
    "inner-list.md": (NESTED_LIST, {"Cover": COVER, "Seat": "a chair", "Pass": PASS}),
    "inner-table.html": (
        f"<h1>Glossary</h1><dl><dt>Size<dd>one of{SIZES}as ordered<dt>Pass<dd>{PASS}</dl>",
        {"Size": "one of S small L large as ordered", "Pass": PASS},
    ),
    "table-in-cell.md": (
        f"<table><tr><th>Term<th>Meaning<tr><td>Size<td>one of{SIZES}\nas ordered\n"
        f"<tr><td>Pass<td>{PASS}</table>",
        {"Size": "one of S small L large as ordered", "Pass": PASS},
    ),
    "table-in-cell.html": (
        f"<table><tr><td>Size<td>one of{SIZES}as ordered<tr><td>Pass<td>{PASS}</table>",
        {"Size": "one of S small L large as ordered", "Pass": PASS},
    ),
    "table-in-layout.html": (
        "<table><tr><td><img src=a><td>Help<tr><td>Menu<td>Our words:<table>"
        f"<tr><th>Term<th>Meaning<tr><td>Cover<td>{COVER}<tr><td>Pass<td>{PASS}</table></table>",
        CLEAN,
    ),
    "long-table-in-cell.html": (
        f"<table><tr><td>Size<td>one of<table>{'<tr><td>S<td>small' * 3}</table> as ordered"
        f"<tr><td>Pass<td>{PASS}</table>",
        {"Size": f"one of {'S small ' * 3}as ordered", "Pass": PASS},
    ),
    "indented.html": ("<dl><dt>Cover<dd>one <dl><dd>guest</dl>at a meal</dl>", {"Cover": COVER}),
    "layout.html": (
        f"<table><tr><td>Menu<td><dl><dt>Cover<dd>{COVER}</dl><p>Pass means {PASS}.</table>",
        CLEAN,
    ),
    "unclosed-terms.html": (
        f"<dl><dt><b>Cover<dt><a name=s>Seat<dd><ul><li>{COVER}<dt>Pass<dd>{PASS}</dl>",
        CLEAN | {"Seat": COVER},
    ),
    "unclosed-cells.html": (
        f"<table><caption>Kit means pots.</caption><tr><td><font>Cover<td><font>means {COVER}"
        f"<tr><td><font>Pass<td>means {PASS}</table>",
        CLEAN | {"Kit": "pots"},
    ),
    "tags.md": (f"<h3>Cover</h3>\n<p>{COVER}</p>\n<h3>Pass</h3>\n<p>{PASS}</p>", CLEAN),
    "open-tag.md": (f'**Cover**: {COVER} <script src="a">\n\n**Pass**: {PASS}', CLEAN),
    "wrapped-tag.md": ('"Fee" means a <a\nhref="p.html">price</a>.', {"Fee": "a price"}),
    "named-tags.md": (
        "**Code**: a <script> up to `</script>`\n\n**Box**: a <div> or <p> tag\n\n**Fee**: a price",
        {"Code": "a <script> up to </script>", "Box": "a or tag", "Fee": "a price"},
    ),
    "tag-in-a-cell.md": (f"Term | Meaning\n-|-\nCover | </table>{COVER}\nPass | {PASS}", CLEAN),
    "header-with-no-row.html": (
        f"<table><thead><th>Id<th>Term<th>Meaning</thead><tr><td>1<td>Cover<td>{COVER}</table>",
        {"Cover": COVER},
    ),
    "unclosed-table.html": (
        f"<table><tr><th>Term<th>Meaning<tr><td>Cover<td>{COVER}</tr><p>Pass means {PASS}.",
        CLEAN,
    ),
    "unclosed-list.html": ("<dl><dt>Fee<dd>a price</dd>Back to top", {"Fee": "a price"}),
    "null.yml": ("- [null, no value]", {"null": "no value"}),
    "attribute.html": ("<dl><dt title='a > b'>Fee<dd>a price</dl>", {"Fee": "a price"}),
    "late.html": ('<p>Hello</p></body></html><p>"Fee" means a price.', {"Fee": "a price"}),
    "unclosed.html": ("<font>" * 300 + '"Fee" means a price.', {"Fee": "a price"}),
    "spaced.md": ("<dl><dt>Fee<dd>\n\na **net** price\n\n</dl>", {"Fee": "a net price"}),
    "symbols.txt": (f'"Rule" means {SYMBOLS}.', {"Rule": SYMBOLS}),
    "symbols.md": ('"Rule" means a<b and c>d.', {"Rule": "a<b and c>d"}),
    "symbols.csv": ("term,definition\nRule,a<b and c>d", {"Rule": "a<b and c>d"}),
    "markdown.txt": ("# Terms\n\n**Fee**: a *net* price\n", {"Fee": "a net price"}),
    "filing.txt": (
        "".join(
            f'"Fee {n}" means the sum that the\n---\n\n{n}\n\nAcme Deed\n<PAGE>\n\nBuyer pays.\n\n'
            for n in (1, 2, 3)
        ),
        {f"Fee {n}": "the sum that the Buyer pays" for n in (1, 2, 3)},
    ),
    "proviso.txt": (
        '"Fee" means a price; provided that, if it rains, "Fee" means nothing.',
        {"Fee": 'a price; provided that, if it rains, "Fee" means nothing'},
    ),
    "apostrophe.txt": ("'Lenders' Agent' means the bank.", {"Lenders' Agent": "the bank"}),
    "statute.txt": ('(2) The term "berth" includes a slip.', {"berth": "includes a slip"}),
    "sentence.txt": (
        'The Buyer shall pay all stamp taxes on the sale (the "Other Taxes"). '
        'This deed is made by Acme Inc., a Delaware corporation (the "Seller").',
        {
            "Other Taxes": "all stamp taxes on the sale",
            "Seller": "Acme Inc., a Delaware corporation",
        },
    ),
    "acronym.csv": (f"PO,purchase order\nCover,{COVER}", {"PO": "purchase order", "Cover": COVER}),
    "one.yml": ("Term: Cover\nDescription: one guest", {"Cover": "one guest"}),
    "stacked.md": ("Cover\nSeat\n: one guest\n", {"Cover": "one guest", "Seat": "one guest"}),
    "pipes.md": ("Term | Meaning\n--|--\nOr | the `a|b` sign", {"Or": "the a|b sign"}),
    "half.md": (
        '"Cover" | one guest\n--|--\nKit | means things;\nPass | a counter',
        {"Cover": "one guest", "Kit": "things", "Pass": "a counter"},
    ),
    "comma.csv": ('"Fee, net",means a sum\nKit,things', {"Fee, net": "a sum", "Kit": "things"}),
    "listed.yml": ("- Term: a year\n- Fee: a price\n", {"Term": "a year", "Fee": "a price"}),
    "sections.yml": (
        "title: Ours\nLaw: {Fee: a price, Description: a text}\nOps: {Target: a goal, Node: a PC}",
        {"Fee": "a price", "Description": "a text", "Target": "a goal", "Node": "a PC"},
    ),
}


@pytest.mark.parametrize("name", WHOLE)
def test_nothing_is_lost_cut_short_or_invented(read, name):
    text, expected = WHOLE[name]
    assert pairs(read(name, text)) == expected


@pytest.mark.parametrize("rows", [2, 3, 4])
@pytest.mark.parametrize("framed", [False, True])
@pytest.mark.parametrize(
    "glossary",
    [
        f"<dl><dt>Cover<dd>{COVER}<dt>Pass<dd>{PASS}</dl>",
        f"<table><tr><td><b>Term</b><td>Meaning<tr><td>Cover<td>{COVER}<tr><td>Pass<td>{PASS}</table>",
    ],
)
def test_a_glossary_within_a_page_s_layout_is_read(read, rows, framed, glossary):
    content = f"<table><tr><td>{glossary}</table>" if framed else glossary
    page = f"<table>{'<tr><td><img src=a><td>Help' * (rows - 1)}<tr><td>Menu<td>{content}</table>"
    assert pairs(read("page.html", page)).items() >= CLEAN.items()


def test_what_may_be_a_definition_is_listed_if_it_is_not_read(read):
    text = '"Fee" means a price.\n\n"The "Big" Deal" means a sale.\n\nKit: the tables.\n\nWe sign.'
    assert [each.place[-6:] for each in read("c.txt", text).skipped] == ["line 3", "line 5"]


@pytest.mark.parametrize(
    ("name", "text", "term"),
    [
        ("c.txt", 'We agree that "berth" includes a slip.', "berth"),
        ("c.txt", "(3) The term Quay means the landing place.", "Quay"),
        ("c.md", "We sail in May. In this Act the word *berth* means a slip.", "berth"),
        ("c.md", "*Quay* includes a jetty.", "Quay"),
        ("c.html", "<p>We sail. In this Act, <i>vessel</i> includes a raft.", "vessel"),
        ("c.txt", 'The Host runs the hall in Hull (the "Venue").', "Venue"),
        ("c.txt", 'Here is the button ("Send").', "Send"),
        ("c.txt", 'If a bank objects, the Host may replace it (the "Outgoing Party").', "Outgoing"),
        ("c.txt", 'We signed a lease between Al and Bo (the "Agreement").', "Agreement"),
        ("c.txt", 'It ends on the first date (the "End Date") on which we agree.', "End Date"),
        ("c.txt", 'Pay on any anniversary of the Start Date (each, a "Due Date").', "Due Date"),
        ("c.txt", 'We shall give the Agent irrevocable notice (a "Loan Notice").', "Loan Notice"),
        ("c.txt", 'This licence covers use of the Acme software (the "Software").', "Software"),
        ("c.txt", 'It runs unless ended under the terms of this deed (the "Term").', "Term"),
        ("c.txt", 'NOTICE TO THE USER ("Licensee"): read this.', "Licensee"),
        ("c.txt", 'GRANT OF RIGHTS Acme Systems, Inc. ("Acme") grants them.', "Acme"),
        ("c.txt", 'We sell the stock of Acme Inc., a Delaware company (the "Shares").', "Shares"),
    ],
)
def test_a_definition_in_another_form_is_listed(read, name, text, term):
    glossary = read(name, f'"Fee" means a price.\n\n{text}')
    assert pairs(glossary) == {"Fee": "a price"}
    assert [(each.place[-6:], term in each.term) for each in glossary.skipped] == [("line 3", True)]


@pytest.mark.parametrize(
    ("name", "text", "dropped"),
    [
        ("g.csv", "term,definition\nFee,a price\nfee,a fine\n", "row 3"),
        ("g.yml", "Fee: a price\nFee: a fine\n", "key 'Fee'"),
        ("g.yml", "- Fee: a price\n- Fee: a fine\n", "entry 2, key 'Fee'"),
        ("g.yml", "Fee: {definition: a price, definition: a fine}", "key 'Fee'"),
        ("g.yml", "terms: {Fee: a price}\nterms: {Fee: a fine}", "key 'Fee'"),
        ("g.json", '{"Fee": "a price", "Fee": "a fine"}', "key 'Fee'"),
        ("g.json", '[{"term": "Fee", "def": "a price", "def": "a fine"}]', "entry 1"),
        ("c.txt", '"Fee" means a price.\n\n"Fee" means a fine.', "line 3"),
        ("c.txt", 'In this Section, "Fee" means a fine.\n\n"Fee" means a price.', "line 1"),
        ("c.txt", 'Parties: a price (the "Fee").\n\nAnnex: a fine (the "Fee").', "line 3"),
    ],
)
def test_the_governing_definition_is_kept_and_the_other_listed(read, name, text, dropped):
    glossary = read(name, text)
    [other] = glossary.skipped
    assert pairs(glossary) == {"Fee": "a price"}
    assert other.place.endswith(dropped) and "a fine" in other.reason


def write_pdf(path, pages):
    """Each page is a list of lines; an empty one leaves a gap."""
    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(path) as pdf:
        for lines in pages:
            figure = Figure((8.5, 11))
            for number, line in enumerate(lines):
                figure.text(0.1, 0.9 - 0.018 * number, line)
            pdf.savefig(figure)
    return path


def test_pdf_with_wrapped_lines_page_breaks_and_running_heads(tmp_path):
    cover = "\u201cCover\u201d means one guest for whom a meal is served by the staff of Acme Ltd."
    pages = [
        [cover, "Children count as guests.", "", "The Host pays.", "", '"Pass" means the'],
        ["Kitchen counter, where plates", "are checked.", "", "We sign."],
        ['"Kit" means pots.'],
    ]
    pages = [["Acme Catering", "", *page, "", f"{n}"] for n, page in enumerate(pages, 1)]
    assert pairs(read_glossary(write_pdf(tmp_path / "c.pdf", pages))) == {
        "Cover": f"{cover[14:]} Children count as guests",
        "Pass": "the Kitchen counter, where plates are checked",
        "Kit": "pots",
    }
    with pytest.raises(UsageError, match="run OCR"):
        read_glossary(write_pdf(tmp_path / "scan.pdf", [[]]))


def test_word_s_hidden_text_is_left_out_and_its_equations_are_read(tmp_path):
    document = docx.Document()
    document.styles.add_style("Note", WD_STYLE_TYPE.PARAGRAPH).font.hidden = True
    document.styles.add_style("Aside", WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Note"]
    document.add_paragraph('"Strike" means a walkout.', style="Aside")
    paragraph = document.add_paragraph('"Margin" means ')
    paragraph.add_run("(ask about tax) ").font.hidden = True
    paragraph.add_run("half of ").font.strike = True
    price, cost = (f"<m:r><m:t>{text}</m:t></m:r>" for text in ("P-C", "C"))
    fraction = f"<m:f><m:num>{price}</m:num><m:den>{cost}</m:den></m:f>"
    paragraph._p.append(parse_xml(f"<m:oMath {nsdecls('m')}>{fraction}</m:oMath>"))
    paragraph.add_run(" a meal.").font.hidden = False
    row = document.add_table(1, 2).rows[0]
    row.cells[0].text, row.cells[1].text = '"Pass"', "means a counter"
    row._tr.get_or_add_trPr().append(parse_xml(f"<w:del {nsdecls('w')}/>"))
    document.save(tmp_path / "c.docx")
    assert pairs(read_glossary(tmp_path / "c.docx")) == {"Margin": "(P-C)/(C) a meal"}


def test_word_lists_deleted_paragraph_marks_and_labels_under_a_heading(tmp_path):
    document = docx.Document()
    for text in ('Acme (the "Seller") agrees.', "Definitions", "Fee: the price.", '"Loss" means:'):
        document.add_paragraph(text)
    for text in ("Damage", "Theft"):
        document.add_paragraph(text, style="List Bullet")
    document.add_paragraph("Time")
    mark = document.add_paragraph('"Day" means a day in ')._p.get_or_add_pPr()
    mark.append(parse_xml(f"<w:rPr {nsdecls('w')}><w:del/></w:rPr>"))
    document.add_paragraph("London.")
    document.save(tmp_path / "c.docx")
    assert pairs(read_glossary(tmp_path / "c.docx")) == {
        "Seller": "Acme",
        "Fee": "the price",
        "Loss": "Damage Theft",
        "Day": "a day in London",
    }


@pytest.mark.parametrize("form", ["soft break", "Heading 2", "Definition Term", "bold"])
def test_word_documents_without_quotes(tmp_path, form):
    document = docx.Document()
    document.styles.add_style("Definition Term", WD_STYLE_TYPE.PARAGRAPH)
    if form == "soft break":
        document.add_paragraph(f"Cover means {COVER}\nPass means {PASS}.")
    for term, definition in CLEAN.items() if form != "soft break" else ():
        if form != "bold":
            document.add_paragraph(term, form)
        else:
            document.add_paragraph().add_run(term).bold = True
        document.add_paragraph(definition)
    document.save(tmp_path / "c.docx")
    assert pairs(read_glossary(tmp_path / "c.docx")) == CLEAN


def test_places_in_markdown_are_its_own_lines(read):
    text = (
        '# Deed\n\n<dl>\n<dt>Fee<dd>a price\n</dl>\n\n> - "Fee" means\n>   a fine.\n'
        '> - "Fee" means a tip.\n\nTerm | Meaning\n-|-\nFee | a toll\n\n'
        '```\n\n"Fee" means a due.\n```'
    )
    places = [each.place.rpartition(" ")[2] for each in read("c.md", text).skipped]
    assert places == ["7", "9", "13", "17"]


def test_skipped_entries_come_with_place_and_reason(read):
    glossary = read("g.csv", "term,definition\na,first\nb,\n,orphan\nA,First.\n")
    assert [(each.place[-5:], each.reason[:14]) for each in glossary.skipped] == [
        ("row 3", "it has no defi"),
        ("row 4", "it has no term"),
        ("row 5", "it repeats the"),
    ]
    foreign = read("g.yml", yaml.dump([{"en": RECORDS[0]}, {"slug": "x", "de": RECORDS[1]}]))
    assert [(each.term, each.reason) for each in foreign.skipped] == [
        ("x", "it has no English text")
    ]


def test_overrides_and_words_that_yaml_would_convert(read):
    text = "term,definition,target,distractor\nCover,one guest,diner,lid|hide\nPass,a counter,,\n"
    given, plain = read("g.csv", text).entries
    assert (given.targets, given.distractors, plain.targets) == (("diner",), ("lid", "hide"), ())
    assert pairs(read("g.yml", "NO: Norway\n007: an agent\nnull: no value\nterm: a year\n")) == {
        "NO": "Norway",
        "007": "an agent",
        "null": "no value",
        "term": "a year",
    }


LAUGHS = "a0: &a0 lol\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
REFUSED = {
    "empty.csv": ("", "is empty"),
    "blank.md": (" \n\n", "is empty"),
    "empty.docx": ("", "is empty"),
    "header.csv": ("term,definition\n", "no definitions"),
    "words.csv": ("apple\npear\n", "no definitions"),
    "wide.csv": ("a,b,c\n1,2,3\n", "no column term, definition"),
    "prose.txt": ("Note: we met.\nIt rained.\nWe left.\n", "no definitions"),
    "words.json": ('["a", "b"]', "no definitions"),
    "same.csv": ("term,definition,target,distractor\na,b,c,C\n", "both target and distractor"),
    "swapped.csv": (f"{COVER},Cover\nthe counter by the door,Pass", "reads like the definitions"),
    "notes.tsv": (f"Cover\t{COVER}\tnew\nPass\t{PASS}\told", "no column term, definition"),
    "notes.txt": (f'Cover\t{COVER}\tnew\nPass\t"{PASS}"\told', "no column term, definition"),
    "either.yml": ("Term: a year\nDescription: a text", "may be two terms, or one entry"),
    "either.json": ('{"Law": {"Term": "12 months", "Description": "a text"}}', "may be two terms"),
    "notes.md": ("# Notes\n\nWe met.", "no definitions"),
    "number.html": (f"<p>&#{'9' * 5000};", "no definitions"),
    "broken.yml": ("a: b: c\n", "line 1: not valid YAML"),
    "laughs.yml": (LAUGHS, "aliases unfold"),
    "loop.yml": ("a: &a [*a]\n", "no finished anchor"),
    "deep.yml": ("[" * 60 + "]" * 60, "nested over 50"),
    "deep.json": ('{"a":' * 200 + "1" + "}" * 200, "nested over 50"),
    "text.docx": ("hello", "not a readable Word document"),
    "scan.pdf": ("%PDF", "not a readable PDF"),
    "old.doc": ("text", "convert it to DOCX"),
    "terms.rst": ("Cover\n    one guest", ".rst files are not read"),
    "terms.adoc": ("Cover:: one guest", ".adoc files are not read"),
    "sphinx.txt": (".. glossary::\n\n    Cover\n        one guest", "reStructuredText"),
    "deep.html": ("<div>" * 3000 + '"Fee" means a price.', "nested too deeply"),
    "tables.html": ("<table><tr><td>" * 60, "nested too deeply"),
    "deep.md": (">" * 60 + ' "Fee" means a price.', "nested over 50"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_cause(read, name):
    text, cause = REFUSED[name]
    with pytest.raises(UsageError, match=cause):
        read(name, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"Cover\t{COVER}\tnew\nPass\t{PASS}\told", "no column term, definition"),
        (f'Ours\n\nCover\t{COVER}\t\nPass\ta "hot" counter\told', "under no column name"),
        (f"{COVER}\tCover\nthe counter by the door\tPass", "reads like the definitions"),
    ],
)
@pytest.mark.parametrize("suffix", [".txt", ".tsv"])
def test_columns_saved_as_text_are_a_table(read, text, cause, suffix):
    with pytest.raises(UsageError, match=cause):
        read(f"g{suffix}", text)


def test_word_document_that_unpacks_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr("unprior.inputs.files.MAX_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "c.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * (10**6 + 1))
    with pytest.raises(UsageError, match="unpacks to over the limit"):
        read_glossary(tmp_path / "c.docx")


@pytest.mark.parametrize("source", [{}, {"a": ""}, {"a": 1}, ["a"]])
def test_bad_mappings(source):
    with pytest.raises(UsageError, match="glossary"):
        read_glossary(source)


def test_markup_goes_and_other_symbols_stay():
    marked = '<span id="x">**a**</span> [b](#c_(d)) [e][f]&amp;`<g>`[^1]<br>h'
    assert plain_text(marked) == "a b e&<g> h"
    assert plain_text("`1*2` and 3*4 or 5*6") == "1*2 and 3*4 or 5*6"
    assert (
        plain_text("List<String>, 2 * 3, a_b_c, x[i][j]") == "List<String>, 2 * 3, a_b_c, x[i][j]"
    )


def test_terms_are_found_whole_in_any_case_and_in_the_plural():
    text = "Third-party boxes, the parties' C++ class and partying C classes"
    found = TermIndex(["party", "Third Party", "box", "C++", "class"]).find(text)
    assert [text[start:end] for start, end, _ in found] == [
        *("Third-party", "boxes", "parties", "C++", "class", "classes")
    ]


@pytest.mark.skipif(not SHARED.exists(), reason="no ../shared/data/glossaries")
@pytest.mark.parametrize(
    ("name", "count"),
    [("commonpaper_csa.md", 33), ("git_novice_reference.md", 14), ("glosario.yml", 633)],
)
def test_published_glossaries_load_whole(name, count):
    glossary = read_glossary(SHARED / name)
    assert (len(glossary.entries), glossary.skipped) == (count, ())
    text = " ".join(entry.term + entry.definition for entry in glossary.entries)
    assert not any(markup in text for markup in ("<span", "](", "{#", '"**'))


@pytest.mark.parametrize(
    "text",
    [
        "Cover: {summary: one guest}\nPass: {summary: the counter}",
        "- {label: Cover, text: one guest}\n- {label: Pass, text: the counter}",
    ],
)
def test_fields_with_unknown_names_are_not_taken_for_terms(read, text):
    with pytest.raises(UsageError, match="rename the key that holds it to definition"):
        read("g.yaml", text)


@pytest.mark.skipif(not SHARED.exists(), reason="no ../shared/data/contracts")
def test_filed_contracts_load_with_their_quoted_terms():
    def keys(terms):
        return {" ".join(term.split()).strip(",.").casefold() for term in terms}

    contracts = sorted(SHARED.with_name("contracts").glob("*.txt"))
    quoted = r'["\u201c](\w[^"\u201c\u201d]{0,100})["\u201d],?\s+(?:shall\s+)?means?\b'
    assert len(contracts) == 30
    for path in contracts:
        stated = keys(re.findall(quoted, path.read_text("utf-8")))
        assert len(stated - keys(pairs(read_glossary(path)))) <= 0.02 * len(stated), path.name


def test_what_a_page_hides_is_not_read(read):
    page = (
        '<body hidden><p>"Fee" means <span hidden>half </span>a <i style="top:0; DISPLAY: none">'
        'high </i>price.</p><p style="visibility:hidden">"Old" means gone.</p>'
        '<p hidden="until-found">"Day" means <u style="text-decoration:line-through">no </u>light.'
    )
    assert pairs(read("a.html", page)) == {"Fee": "a price", "Day": "light"}


def test_two_terms_share_the_end_of_one_sentence(read):
    text = '"Loan Paper" means any, and "Loan File" shall mean all, of the notes.'
    expected = {"Loan Paper": "any of the notes", "Loan File": "all of the notes"}
    assert pairs(read("a.txt", text)) == expected


def test_struck_text_is_no_part_of_a_meaning():
    assert plain_text("within ~~thirty~~ <del>forty</del> ten days") == "within ten days"
