"""Fill the package's HTML templates. Every value is escaped, unless the template marks it `safe`."""

from eges_c._util.text import plural, short


def render(template: str, **values: object) -> str:
    """`template` is a path inside the package."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader("eges_c", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(short=short, plural=plural, thousands="{:,}".format)
    return environment.get_template(template).render(values)
