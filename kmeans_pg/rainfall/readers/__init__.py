"""GHCN-Daily's records, as `.dly` files and as CSV, read in bounded memory."""
