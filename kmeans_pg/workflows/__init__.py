"""What users ask for, from start to end. Workflows own the transactions."""
