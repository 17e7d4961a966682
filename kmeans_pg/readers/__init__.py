"""Files to records. A file is recognised by its content, whatever its name."""
