import re
from html.parser import HTMLParser

import matplotlib
import pytest

from unprior.runs.report import Plot, Report, Table
from unprior.runs.statistics import Estimate

AWKWARD = r"<script>alert(1)</script> --> $\frac{$ & 医者"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if re.search("href|src", name)]

    def handle_data(self, data):
        self.texts.append(data)


def report(text):
    def draw(figure):
        axes = figure.subplots()
        axes.bar([text], [1])
        axes.set_title(text)

    return Report(
        title=text,
        finding=text,
        notes=[text],
        plots=[Plot(text, draw, text)],
        tables=[Table(text, [{text: text}], text)],
        facts={text: text},
    )


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text_everywhere():
    page = Page(report(AWKWARD).html())
    assert page.tags == Page(report("plain").html()).tags
    assert page.texts.count(AWKWARD) == 14  # twelve places in the page, two in the plot


def test_finding_comes_first_then_plots_then_tables():
    html = report("plain").html()
    assert html.index('class="finding"') < html.index("<svg") < html.index("<table")


def test_page_needs_no_other_file():
    def draw(figure):
        figure.subplots().imshow([[0, 1], [1, 0]])

    page = Page(Report("title", "finding", plots=[Plot("heat", draw)]).html())
    assert page.links
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_rendering_is_repeatable_and_leaves_the_callers_style_alone():
    first = report("plain").html()
    with matplotlib.rc_context({"font.size": 30}):
        assert report("plain").html() == first
        assert matplotlib.rcParams["font.size"] == 30
        assert matplotlib.rcParams["text.parse_math"]


def test_cells_are_formatted_for_people():
    table = Table("t", [{"a": Estimate(1, 0.5, 1.5), "b": 2 / 3}, {"b": float("nan"), "c": 7}])
    assert table.columns == ["a", "b", "c"]
    assert table.cells == [["1.00 [0.50, 1.50]", "0.67", ""], ["", "n/a", "7"]]
