import gc
import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.servers", "tests.databases", "tests.processes"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

gc.set_threshold(200_000, 20, 20)  # Or a fifth of the time to compile would go to collecting.

MARKS = {"server": "database", "data": "real_data"}

# These files need the same kernels. In one process, they compile them only once.
TOGETHER = {
    "kmeans": "balance choose kmeans kmeans_lloyd kmeans_search limits natural_k zones",
    "density": "dbscan density maps neighbours scores shapes spacetime stability validity",
}
GROUPS = {
    Path(__file__).parent / "compute" / f"test_{name}.py": group
    for group, names in TOGETHER.items()
    for name in names.split()
}
# Long groups start first, so that no process works alone at the end. Then come the largest.
LONGEST = "kmeans", "density", "upgrade.test_upgrade", "workflows.test_crashes", "tests.test_docs"


def group_of(item):
    return GROUPS.get(item.path, f"{item.path.parent.name}.{item.path.stem}")


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(items):
    sizes = Counter(map(group_of, items))
    order = [*LONGEST, *(group for group, _ in sizes.most_common())]
    items.sort(key=lambda item: order.index(group_of(item)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
        for fixture, mark in MARKS.items():
            if fixture in item.fixturenames:
                item.add_marker(mark)


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    if not os.environ.get("KMEANS_PG_DATA"):
        pytest.skip("KMEANS_PG_DATA does not name the folder of real data")
    return Path(os.environ["KMEANS_PG_DATA"]).resolve()
