"""The largest inputs that are accepted. docs/scale.md lists them."""

MAX_POINTS = 50_000_000
MAX_K = 10_000
MAX_CANDIDATES = 200
MAX_FEATURES = 50
MAX_DESCRIBED = 100
MAX_HISTORY = 5_000_000  # Centroids: k times the iterations.
MAX_GROUPS = 10_000
MAX_CLUSTERS = 100_000  # In one result; or one for every five points, if that is more.
MAX_TEXT_BYTES = 255
MAX_AREAS = 2_000_000  # Rows of contiguous zones, in each group.
