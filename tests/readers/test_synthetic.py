import numpy as np

from kmeans_pg.readers.synthetic import write_synthetic_stations


def test_the_demo_list_is_repeatable_labelled_and_like_texas(read, tmp_path):
    content = write_synthetic_stations(tmp_path / "a").read_bytes()
    assert content == write_synthetic_stations(tmp_path / "b").read_bytes()
    _, stations = read(content)
    assert len(stations["id"]) == 6000
    assert all(name.startswith("SYNTHETIC") for name in stations["name"])

    x, y = np.transpose(stations["geom"])
    elevation = np.array(stations["elevation"], float)
    assert np.isnan(elevation).any()
    assert np.nanmean(elevation[x < -101]) > 4 * np.nanmean(elevation[x > -97])
    dallas, east, west = (
        np.sum(np.hypot(x - a, y - b) < 0.5) for a, b in [(-97, 32.8), (-95, 31), (-103.5, 30.7)]
    )
    assert dallas > 5 * east > 10 * west
