"""HDL and scripts that are better written as text."""

from pathlib import Path

FOLDER = Path(__file__).parent


def render(template: str, /, **values: object) -> str:
    """Fills in one of this folder's Jinja templates."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)
