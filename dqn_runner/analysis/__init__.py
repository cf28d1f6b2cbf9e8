"""Statistics, plots and the report on many runs."""
