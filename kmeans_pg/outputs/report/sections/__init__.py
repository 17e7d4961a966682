"""The sections of a report. Each is a function from ReportData to a Section, or to None."""
