"""What the release that wrote the zip declares: its options, its schema and its database."""

import json
from pathlib import Path

DECLARED = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
