"""Pictures, plots and the page of a report."""
