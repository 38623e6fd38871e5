"""HTML from the templates beside this file, with all text escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> str:
    pages = Environment(
        loader=PackageLoader("unprior.runs", "."), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template(template).render(**values)
