"""Pictures, plots and the page of a report."""

REPORT_START = "<!doctype html><!-- mmil report "  # by which a report is told from other files
