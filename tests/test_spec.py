import json
import shlex

import numpy as np
import pytest

from kmeans_pg.errors import OptionError
from kmeans_pg.options import Length, Span, spell
from kmeans_pg.spec import Ref, Spec, normalise


@pytest.mark.parametrize("k", ["2..30", " 2 .. 30 ", (2, 30), [2, 30], range(2, 31)])
def test_a_range_of_k_has_many_spellings(k):
    assert Spec.parse({"k": k}).algorithm("kmeans").k == Span(2, 30)


@pytest.mark.parametrize(
    ("typed", "length"),
    [
        ("25km", (25, "km")),
        ("25 KM", (25, "km")),
        ("10mi", (10, "mi")),
        ("1e3m", (1000, "m")),
        (0.5, (0.5, "")),
    ],
)
def test_lengths_keep_their_unit(typed, length):
    assert Spec.parse({"eps": typed}).algorithm("dbscan").eps == Length(*length)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"k": 0}, "-k takes a whole number"),
        ({"k": 2.5}, "-k takes"),
        ({"k": True}, "-k takes"),
        ({"k": "9..3"}, "rising range"),
        ({"k": "1..5000"}, "at most 200"),
        ({"k": 10**400}, "-k takes"),
        ({"eps": "nan"}, "--eps takes a distance"),
        ({"eps": "-1km"}, "--eps takes a distance"),
        ({"eps": "5 furlongs"}, "such as 25km"),
        ({"location_share": 1.5}, "from 0 to 1"),
        ({"algorithms": "kmean"}, "kmeans, dbscan"),
        ({"where": " "}, "not empty"),
        ({"features": [f"f{i}" for i in range(51)]}, "limit is 50"),
        ({"k": 9000, "max_iter": 1000}, "at most 555"),
        ({"where": "a = '\udce9'"}, "valid text"),
        ({"min_point": 3}, 'Did you mean "min_points"'),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(OptionError, match=words):
        Spec.parse(options)


def test_a_spec_survives_json():
    spec = Spec.parse(
        {"from": "t", "k": np.int64(4), "eps": "2mi", "features": "a, b", "min-points": 3}
    )
    assert Spec.parse(json.loads(json.dumps(spec.json()))).json() == spec.json()
    assert (spec.source, spec.features) == ("t", ("a", "b"))
    assert spec.algorithm("dbscan").min_points == 3


@pytest.mark.parametrize("where", ["state = 'TX'", "\"a\" = '$x'", "n > 1"])
def test_spelled_options_can_be_pasted_into_a_shell(where):
    assert shlex.split(spell(normalise({"where": where, "k": 3}))) == ["--where", where, "-k", "3"]


def test_references():
    assert Ref.parse("a@3:column:state") == ("a", 3, "column:state")
    assert Ref.parse("a:dbscan") == ("a", None, "dbscan")
    for bad in ("Texas", "a" * 31, "a@x", "1a", "a b", ""):
        with pytest.raises(OptionError):
            Ref.parse(bad)
