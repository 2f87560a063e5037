"""A module per section of the report. Each `figures(data)` draws what its template shows."""
