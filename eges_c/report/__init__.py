"""Show a model: as one HTML page, or as a summary in a notebook. See docs/report.md."""

from eges_c.report.page import summary_html, write_report

__all__ = ["summary_html", "write_report"]
