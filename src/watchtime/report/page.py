"""One self-contained HTML page. Each kind of report is a template that extends `page.html`."""

from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from watchtime.report.context import Context
from watchtime.report.tables import context_tables

Tone = Literal["good", "warn", "bad", "plain"]

_TEMPLATES = Environment(
    loader=PackageLoader("watchtime.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, context: Context, sentence: str, tone: Tone, **values: Any) -> str:
    """Fill `templates/<template>` with `values`. The page opens with `sentence`, bold up to its first colon."""
    return _TEMPLATES.get_template(template).render(
        context=context, sentence=sentence, tone=tone, context_tables=context_tables(context), **values
    )
