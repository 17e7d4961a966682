import io
import json
import re
from html.parser import HTMLParser
from itertools import pairwise
from urllib.parse import unquote
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image
from sklearn.metrics import adjusted_rand_score, silhouette_samples, silhouette_score

from kmeans_pg.errors import DataError, NotFoundError, OptionError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    """A report as a browser would take it apart."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.headings, self.text = [], [], [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())
        self.drawings = [
            ElementTree.fromstring(unquote(link.removeprefix("data:image/svg+xml,")))
            for link in self.links
        ]
        self.drawn_text = [text.text for svg in self.drawings for text in svg.iter(f"{SVG}text")]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if self.lasttag == "h2" and data.strip():
            self.headings.append(data)
        if self.lasttag != "style":
            self.text += f" {data}"


def colour_at(chart, x, y):
    """The colour of a planar map's dots at a place."""
    (image,) = chart.figure().axes[0].images
    left, right, bottom, top = image.get_extent()
    height, width, _ = image.get_array().shape
    row, column = (top - y) / (top - bottom) * height, (x - left) / (right - left) * width
    return to_hex(image.get_array()[int(row), int(column)] / 255, keep_alpha=True)


def test_a_full_report_has_every_section_and_needs_no_network(db, blobs):
    db.run("a", source="blobs", k=2)
    version = db.run("a", k="1..6", stability=3, fresh=True)
    report = version.report()
    page = Page(report.html)
    assert page.headings == [
        "The clusters",
        "Metrics",
        "Choosing k",
        "DBSCAN's eps",
        "Other good choices",
        "How well the points fit",
        "Stability",
        "How k-means converged",
        "Since version 1",
        "Each cluster of k-means",
        "How this was made",
    ]
    assert len(page.drawings) == len(report.figures) > 15
    inner = [
        v for svg in page.drawings for e in svg.iter() for n, v in e.items() if n.endswith("href")
    ]
    assert all(link.startswith(("data:", "#")) for link in page.links + inner)
    assert not {"script", "link"} & set(page.tags)
    assert report.summary[0] == version.verdict and "Recommended: k-means" in page.text
    assert "k-means finds 3 clusters" in report.summary[1]
    assert f"the mean, {version.metrics['kmeans']['silhouette']:.3f}" in page.text
    assert "which had other options" in report.summary[-1]
    assert "-k from 2 to 1..6" in page.text
    assert "Synthetic" not in page.text


def test_sections_with_nothing_to_show_are_left_out(db, blobs):
    page = Page(db.run("a", source="blobs", algorithms="dbscan", eps="1m").report().html)
    assert page.headings == ["The clusters", "Metrics", "DBSCAN's eps", "How this was made"]
    assert "every point is noise" in page.text


RING = [(x, 89.5) for x in range(-180, 180, 30)]
ODD = {
    "one point": ([(-97, 30)], 4326, {}),
    "one point at the origin": ([(0, 0)], 0, {}),
    "one place": ([(5, 5)] * 6, 4326, {"stability": 2}),
    "a line": ([(x, 0) for x in range(12)], 0, {"k": "1..12"}),
    "an upright line": ([(3e6, y * 1e-3) for y in range(12)], 3857, {"space": "planar", "k": 2}),
    "round the pole": ([*RING, (0, 90)], 4326, {"k": 1}),
    "antipodes": ([(0, 0), (180, 0), (0, -90), (0, 90)], 4326, {"k": 2, "init": "random"}),
}


@pytest.mark.parametrize(("rows", "srid", "options"), ODD.values(), ids=ODD)
def test_odd_inputs_give_a_whole_report(db, sql, rows, srid, options):
    sql.points("odd", rows, srid)
    page = Page(db.run("a", source="odd", **options).report().html)
    assert page.headings[0] == "The clusters"
    assert not re.search(r"\b(nan|None|inf)\b", " ".join([page.text, *page.drawn_text]))


def test_attributes_alone_are_not_measured_in_kilometres(db, blobs):
    options = {"features": "height", "location_share": 0, "weight": "height", "k": 2}
    page = Page(db.run("a", source="blobs", **options).report().html)
    assert "Weight height Silhouette" in page.text and "Mean radius" not in page.text
    assert {"WCSS", "k-distance"} <= {text.split(" (")[0] for text in page.drawn_text}
    assert not any("km²" in text or "(km)" in text for text in page.drawn_text)


def test_labels_stay_text(db, sql):
    names = ["<script>x</script>", "$x$", r"$\nope{$", "a\x01&b", "東京"]
    sql.points("t", [(10 * (i // 9), i % 9) for i in range(45)], 0, kind=np.repeat(names, 9))
    sql('ALTER TABLE t RENAME kind TO "<b>/../$y$"')
    where = "'</title><script>' <> ''"
    report = db.run("a", source="t", where=where, algorithms=["column:<b>/../$y$"]).report()
    page = Page(report.html)
    assert not {"script", "b"} & set(page.tags)
    assert where in page.text
    assert {*names[:3], "a &b", "東京"} <= set(page.drawn_text)
    assert all(re.fullmatch("[a-z0-9-]+", name) for name in report.figures)


def test_each_point_is_drawn_in_its_clusters_colour(db, sql):
    rows = [(x, y) for x in (0, 1, 2, 10, 11, 12) for y in (0, 1)] + [(6, 8)]
    sql.points("t", rows, 0)
    chart = db.run("a", source="t", algorithms="dbscan", eps=1.5, min_points=3).report().figures
    colours = dict(sql("SELECT cluster_id, color FROM kmeans.current_clusters")) | {None: "#b4bbc5"}
    drawn = [colour_at(chart["map-dbscan"], *row) for row in rows]
    assert drawn == [colours[label] + "ff" for label in sql.labels("a", "dbscan")]
    assert colour_at(chart["map-dbscan"], 6, 4).endswith("00")


def test_the_silhouette_plot_has_each_clusters_sorted_widths(db, sql):
    rows = np.random.default_rng(0).random((60, 2))
    sql.points("t", rows, 0)
    report = db.run("a", source="t", k=3, algorithms="kmeans").report()
    labels = np.array(sql.labels("a"))
    widths = silhouette_samples(rows, labels)
    (shapes,) = report.figures["silhouettes-kmeans"].figure().axes[0].collections
    by_size = np.argsort(-np.bincount(labels), kind="stable")
    for cluster, path in zip(by_size, shapes.get_paths(), strict=True):
        drawn = list(dict.fromkeys(y for y in path.vertices[:, 1] if y))
        assert drawn == pytest.approx(sorted(widths[labels == cluster], reverse=True))


def test_curves_are_the_stored_ones(db, sql, blobs):
    figures = db.run("a", source="blobs", k="2..5", init="random").report().figures
    curves = {name: figures[name].figure().axes[0].lines for name in figures if "map" not in name}
    stored = sql("SELECT k, silhouette FROM kmeans.candidates ORDER BY k")
    assert curves["silhouette"][1].get_xydata().tolist() == [list(row) for row in stored]
    wcss = sql.column("SELECT sum(wcss) FROM kmeans.centroid_history GROUP BY iteration")
    drawn = curves["wcss-by-iteration"][0].get_ydata()
    assert drawn / drawn[0] == pytest.approx(np.sort(wcss)[::-1] / max(wcss))
    latitudes = sql.column("SELECT ST_Y(geom) FROM kmeans.clusters WHERE algorithm = 'kmeans'")
    ends = [line.get_ydata()[-1] for line in curves["latitude-by-iteration"]]
    assert sorted(ends) == pytest.approx(sorted(latitudes))


def test_change_is_shown_after_the_previous_version_is_pruned(db, sql, blobs):
    db.run("a", source="blobs", k=3, algorithms="kmeans")
    sql("DELETE FROM blobs WHERE id < 2")
    sql("INSERT INTO blobs (id, geom) VALUES (999, ST_Point(-97, 33, 4326)), (1000, NULL)")
    sql("UPDATE blobs SET geom = ST_Point(-95, 29, 4326) WHERE id IN (5, 6, 7)")
    version = db.run("a", algorithms="kmeans,column:side")
    db.prune("a", keep=1)
    page = Page(version.report().html)
    assert "1 point came and 2 left; 3 changed cluster in k-means" in page.text
    assert "Changed cluster: 3 New: 1" in page.text
    assert "has been pruned" in page.text
    assert "1 row could not be used" in page.text


def test_a_pruned_version_has_no_report(db, blobs):
    first = db.run("a", source="blobs", k=3)
    db.run("a")
    db.prune("a", keep=1)
    with pytest.raises(NotFoundError, match="no version 1"):
        first.report()


def test_synthetic_data_is_labelled_on_the_page_and_on_each_figure(db, sql, blobs):
    sql("CREATE SCHEMA IF NOT EXISTS kmeans_demo; CREATE TABLE kmeans_demo.made AS TABLE blobs")
    report = db.run("a", source="kmeans_demo.made", k=3, algorithms="kmeans").report()
    assert "Synthetic data." in Page(report.html).text
    assert b"synthetic data" in report.figures["map-kmeans"].image("svg")


def test_thousands_of_clusters_make_a_small_page(db, sql):
    rng = np.random.default_rng(0)
    sql.points("t", rng.random((3000, 2)).repeat(3, axis=0) + rng.normal(0, 1e-6, (9000, 2)), 0)
    html = db.run("a", source="t", algorithms="dbscan", eps=1e-4, min_points=3).report().html
    assert re.search(r"The 20 largest of [23],\d\d\d", html)
    assert len(html) < 1_000_000


def test_maps_grow_coarser_to_keep_the_page_within_its_limit(db, sql, monkeypatch):
    rng = np.random.default_rng(0)
    sql.points("t", rng.random((20_000, 2)), 0, kind=rng.integers(0, 50, 20_000).astype(str))
    version = db.run("a", source="t", algorithms="column:kind")
    limit = len(version.report().html) - 100_000
    monkeypatch.setattr("kmeans_pg.outputs.report.MOST_BYTES", limit)
    assert len(version.report().html.encode()) <= limit


def test_the_users_matplotlib_settings_neither_count_nor_change(db, blobs):
    version = db.run("a", source="blobs", k=3, algorithms="kmeans")
    plain = version.report().html
    with matplotlib.rc_context({"text.usetex": True, "svg.image_inline": False, "font.size": 40}):
        assert version.report().html == plain
        assert matplotlib.rcParams["font.size"] == 40


def test_a_notebook_gets_the_page_and_its_figures(db, blobs):
    version = db.run("a", source="blobs", k=1, algorithms="kmeans", where="id < 999")
    assert "303 points of public.blobs where id &lt; 999" in version._repr_html_()
    report = version.report()
    frame = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: frame.append((tag, dict(attributes)["srcdoc"]))
    parser.feed(report._repr_html_())
    assert frame == [("iframe", report.html)]
    assert Image.open(io.BytesIO(report.figures["map-kmeans"]._repr_png_()[0])).format == "PNG"


def test_the_command_writes_files_and_replaces_none_unasked(cli, db, blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    db.run("a", source="blobs", k=1, algorithms="kmeans")
    written = json.loads(cli("report", "a", "--figures", "f", "--format", "svg", "--json").stdout)
    assert written["report"] == "a.html"
    assert ElementTree.parse(written["figures"][0]).getroot().tag == f"{SVG}svg"

    (tmp_path / "f/map-kmeans.png").write_text("mine")
    refused = cli("report", "a", "-o", "b.html", "--figures", "f", status=1)
    assert "map-kmeans.png already exists" in refused.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.html", "f"]
    assert (tmp_path / "f/map-kmeans.png").read_text() == "mine"

    cli("report", "a@1", "--figures", "f", "--overwrite")
    assert Image.open(io.BytesIO((tmp_path / "f/map-kmeans.png").read_bytes())).width > 1000


def test_bad_targets_are_named_and_leave_nothing_behind(db, blobs, tmp_path):
    db.run("a", source="blobs", k=1, algorithms="kmeans")
    (tmp_path / "file").touch()
    with pytest.raises(DataError, match="no folder"):
        db.report("a", tmp_path / "missing/a.html", figures=tmp_path / "figures")
    with pytest.raises(DataError, match="not a folder"):
        db.report("a", tmp_path / "a.html", figures=tmp_path / "file")
    with pytest.raises(OptionError, match="png or svg"):
        db.report("a", tmp_path / "a.html", figures=tmp_path, format="gif")
    with pytest.raises(OptionError, match=r"must end in \.html"):
        db.report("a", tmp_path / "a.pdf")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_what_the_data_chose_is_not_blamed_on_the_options(db, sql, blobs):
    first = db.run("a", source="blobs", algorithms="kmeans", max_size=101)
    sql("INSERT INTO blobs (id, geom) VALUES (1000, ST_Point(-97, 33, 4326))")
    second = db.run("a")
    assert second.spec["k"] != first.spec["k"]
    assert "other options" not in " ".join(second.report().summary)


def test_mingled_groups_are_judged_by_their_own_scores(cli, db, sql):
    rows = np.random.default_rng(0).normal(size=(121, 2)) + np.outer(np.arange(121) % 2, (30, 0))
    kinds = np.repeat(["a", "b", "alone"], [80, 40, 1])
    sql.points("t", rows, 0, kind=kinds)
    version = db.run("a", source="t", by="kind", k=2, algorithms="kmeans")
    labels = np.array(sql.labels("a"))
    a, b = (silhouette_score(rows[kinds == kind], labels[kinds == kind]) for kind in "ab")
    mean = f"{(2 * a + b) / 3:.3f}"
    assert version.metrics["kmeans"]["silhouette"] < 0.25
    assert version.recommended == "kmeans"
    assert re.search(f"within groups +{mean}\nSilhouette across groups", cli("show", "a").stdout)
    assert db.run("a", k=1).recommended is None


def test_weights_are_not_called_points(db, sql):
    sql.points("t", [(0, 0), (0, 1), (1, 0), (9, 9)], 0, sales=[30, 30, 30, 10])
    options = {"weight": "sales", "algorithms": "dbscan", "eps": 2, "min_points": 50}
    text = Page(db.run("a", source="t", **options).report().html).text
    assert "25.0% of the points as noise (10.0% of the weight)" in text
    assert "Noise, by weight 10.0%" in text
    assert "Min points, as a weight 50" in text


def test_a_rise_in_wcss_is_put_down_to_the_limits(db, sql):
    sql.points("t", [(x, 0) for x in (0, 1, 2, 3, 4, 50)], 0)
    db.run("a", source="t", k=1, algorithms="kmeans")
    text = Page(db.run("a", max_radius=30).report().html).text  # The centroid must leave the mean.
    assert "Keeping to the limits added" in text


def test_long_names_cover_neither_each_other_nor_small_clusters(db, sql):
    rng = np.random.default_rng(0)
    centres = [(x, y) for x in range(0, 400, 100) for y in range(0, 300, 100)]
    rows = np.repeat(centres, 30, axis=0) + rng.normal(0, 5, (360, 2))
    sql.points("t", rows, 0, kind=np.repeat(["Panhandle", "Gulf coast"], 180))
    version = db.run("a", source="t", by="kind", k=6, algorithms="kmeans", stability=2)
    figures = version.report().figures
    for name in ("jaccard-kmeans", "silhouettes-kmeans"):
        (figure := figures[name].figure()).draw_without_rendering()
        labels = figure.axes[0].get_xticklabels()
        assert len(labels) == 12
        assert all(re.fullmatch(r"\D+ #\d+", label.get_text()) for label in labels)
        assert figure.axes[0].xaxis.label.get_window_extent().y0 >= 0
        for label in labels:  # Slanted names are parallel, so that upright ones stand for them.
            label.set_rotation(90 * bool(label.get_rotation()))
        assert not any(a.overlaps(b) for a, b in pairwise(t.get_window_extent() for t in labels))
    (figure := figures["map-kmeans"].figure()).draw_without_rendering()
    dots = figure.axes[0].transData.transform(rows)
    hidden = [text.get_window_extent().count_contains(dots) for text in figure.axes[0].texts]
    assert len(hidden) == 12 and max(hidden) <= 3


def test_the_other_good_choices_are_the_maps_that_those_values_give(db, sql, blobs):
    version = db.run("a", source="blobs", where="id < 300", features="height")
    report = version.report()
    others = [one for one in report._data.alternatives if not one.is_published]
    assert {one.option for one in others} == {"k", "eps"}
    order = sql.column("SELECT source_id::int FROM kmeans_layers.a_kmeans_points ORDER BY fid")
    for one in others:
        options = {"min_points": version.spec["min_points"], one.option: one.value}
        db.run("b", source="blobs", where="id < 300", features="height", fresh=True, **options)
        labels = np.array(sql.labels("b", one.algorithm), str)[order]
        assert adjusted_rand_score(labels, one.labels) == 1
    assert "profile-kmeans-height" in report.figures and report.html
