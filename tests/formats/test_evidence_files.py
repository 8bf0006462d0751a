"""Evidence from files, in the model's own labels."""

import pytest
from format_support import written

import cliquebp as cb

MODEL = cb.MarkovNetwork(
    {"CO2": ["<7.5", ">=7.5"], 5: [2, 1, 0], "on": [True, False], "a=b": [(0, 1), None]}, []
)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.evid", "2 0 1 1 0", {"CO2": ">=7.5", 5: 2}),
        ("a.EVID", "1\n2 0 1 1 0\n", {"CO2": ">=7.5", 5: 2}),
        ("a.evid", "2\n0 1\n1 0\n", {"CO2": ">=7.5", 5: 2}),
        ("a.evid", "1 1 0", {5: 2}),
        ("a.evid", "c seen\nEVID\n2\n0 1\n1 0\n", {"CO2": ">=7.5", 5: 2}),
        ("a.evid", "0", {}),
        ("a.evid", "1\n0", {}),
        ("a.json", '{"5": [0, "1"], "on": false}', {5: [0, 1], "on": False}),
        ("a.json", '{"a=b": [0, 1], "on": "TRUE"}', {"a=b": (0, 1), "on": True}),
        ("a.json", '{"a=b": [[0, 1], null]}', {"a=b": [(0, 1), None]}),
        ("a.txt", "\ufeff# seen\r\nCO2=>=7.5\r\n\r\n 5 = 0\r\n", {"CO2": ">=7.5", 5: 0}),
        ("a.json", '{"a=b": null, "on": null}', {"a=b": None}),
        ("a.txt", b"# \xe9\non=true", {"on": True}),
        ("a", "a=b=None\non=false\non=False", {"a=b": None, "on": False}),
    ],
)
def test_evidence_is_read(name, text, expected, tmp_path):
    assert repr(cb.load_evidence(written(tmp_path, name, text), MODEL)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.evid", "1 4 0", "line 1: the observed variables must be whole numbers from 0 to 3"),
        ("a.evid", "1\n0 2", "line 2: the states of variable 0"),
        ("a.evid", "2 0 1", "the file ends"),
        ("a.evid", "2\n0\n1 1 0", "2 samples"),
        ("a.evid", "2\n0 1 0\n0\n", "line 2: this sample's count"),
        ("a.json", '["on"]', "expected an object"),
        ("a.json", '{"on": true, "on": true}', "given twice"),
        ("a.json", '{"CO2": 0}', "'CO2' has no state '0'"),
        ("a.txt", "on=true\non=false", "'on' is given twice"),
        ("a.txt", "on=true\nof=true", "line 2: unknown variable 'of'"),
        ("a.txt", b"on=\xe9", "line 1: this is not UTF-8"),
        ("a.txt", "on,true", "line 1: expected NAME=STATE"),
    ],
)
def test_bad_evidence_is_refused(name, text, message, tmp_path):
    with pytest.raises(cb.EvidenceError, match=f"{name}: .*{message}"):
        cb.load_evidence(written(tmp_path, name, text), MODEL)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(cb.EvidenceError, match=r"absent\.txt: No such file"):
        cb.load_evidence(tmp_path / "absent.txt", MODEL)
