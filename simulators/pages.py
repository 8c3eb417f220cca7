"""A report as `report.json` and, from a template, as `report.html`."""

from pathlib import Path

import jinja2
import msgspec

from protocol.files import replace_file


def write_pages(folder: Path, template: str, report: object, **extras: object) -> Path:
    """The template sees `report` and the extras, such as pictures, which stay out of the JSON."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("simulators"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template(template).render(report=report, **extras)
    replace_file(folder / "report.json", msgspec.json.format(msgspec.json.encode(report)))
    replace_file(folder / "report.html", page.encode())
    return folder / "report.html"
