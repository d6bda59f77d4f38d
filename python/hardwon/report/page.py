"""Fills the templates. Every string passes through `shown`, and is then escaped."""

import time
from pathlib import Path

import jinja2
from markupsafe import Markup

from hardwon.memory import Memory
from hardwon.report import charts, sections, wording


def render(mem: Memory, audit: bool) -> str:
    status = mem.status()
    with charts.styled():
        content = {section.__name__: section(mem) for section in sections.ALL}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hardwon.report"),
        autoescape=True,
        finalize=_safe_to_show,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for function in (wording.when, wording.percent, wording.number, wording.counted):
        environment.filters[function.__name__] = function
    environment.globals["ROWS"] = sections.ROWS
    return environment.get_template("page.html").render(
        content,
        status=status,
        audit=mem.doctor() if audit else None,
        # Pages get passed around, and a whole path would name its owner.
        store=Path(mem.path).name,
        now=time.time(),
    )


def _safe_to_show(value: object) -> object:
    if isinstance(value, Markup):
        return value
    return wording.ABSENT if value is None else wording.shown(str(value))
