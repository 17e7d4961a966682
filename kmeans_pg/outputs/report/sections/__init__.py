"""The sections of a report. Each is a function from Findings to a Section, or to None."""
