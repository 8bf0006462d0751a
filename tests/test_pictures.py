"""Pictures, DOT and the HTML page."""

import itertools
import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas
import pygraphviz
import pytest
from reference import random_bayes, sprinkler

import cliquebp as cb
from cliquebp.cli import main

NAMES = ["$a$ $\\frac", "</svg><script>", '"q" \\N &lt;', "_名前"]


def odd_net():
    net = sprinkler()
    new = dict(zip(net.variables, NAMES, strict=True))
    return cb.BayesNet(
        cb.Node(new[v], ["$x$", "<b>"], net.table(v), parents=[new[u] for u in net.parents(v)]) for v in new
    )


def texts(svg):
    return ["".join(node.itertext()) for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_the_example_draws_every_cluster_and_separator(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "graphs.png")])
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/draw_graphs.py"))
    assert (tmp_path / "graphs.png").read_bytes().startswith(b"\x89PNG")
    clauses = example["across"] + example["down"]
    loopy, tree = cb.pictures.graphs(cb.sat_net(clauses)).axes
    labels = [text.get_text() for text in loopy.texts]
    assert {"{}, {}".format(*sorted(map(abs, clause))) for clause in clauses} <= set(labels)
    assert sum(label.isdigit() for label in labels) == len(loopy.lines) == 2 * 12 - 9
    assert "0 loops, largest table 16" in tree.texts[0].get_text()


def test_no_box_covers_another():
    rng = np.random.default_rng(0)
    nets = [random_bayes(rng, size=12) for _ in range(2)] + [cb.generators.grid(3), cb.sat_net([[1]])]
    for net, picture in itertools.product(nets, [cb.pictures.network, cb.pictures.graphs]):
        for axes in picture(net).axes:
            boxes = [patch.get_bbox() for patch in axes.patches]
            assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
            assert all(axes.viewLim.contains(*corner) for box in boxes for corner in box.corners())


def test_parents_are_above_their_children():
    net = cb.generators.random_dag(12, 2)
    height = {text.get_text(): text.get_position()[1] for text in cb.pictures.network(net).axes[0].texts}
    assert all(height[str(a)] > height[str(b)] for a, b in net.to_networkx().edges)


def test_charts_plot_the_comparison():
    comparison = cb.compare(sprinkler(), {"wet": "yes"})
    truth = [comparison.exact.values_by_state[:6], comparison.loopy.values_by_state[:6]]
    np.testing.assert_array_equal(cb.pictures.marginals(comparison).axes[0].lines[1].get_data(), truth)
    assert (
        tuple(cb.pictures.residuals(comparison.loopy).axes[0].lines[0].get_ydata())
        == comparison.loopy.residuals
    )
    loopy, anytime, exact = cb.pictures.error_against_time(comparison.error_over_time([2, 5])).axes[0].lines
    assert loopy.get_ydata()[-1] == pytest.approx(comparison.errors["mean_hellinger"])
    assert [*anytime.get_ydata(), *exact.get_ydata()] == [0, 0]


def test_charts_of_an_experiment():
    table = cb.experiment({NAMES[0]: sprinkler(), "gone": "none.bif"}, seeds=2, graphs=["clique", "bethe"])
    assert {NAMES[0], "clique", "bethe"} <= set(texts(cb.pictures.experiment(table)._repr_svg_()))
    bethe = cb.pictures.error_against_time(table).axes[0].lines[1]
    assert list(bethe.get_ydata()) == table.query("graph == 'bethe'").mean_hellinger.dropna().tolist()
    with pytest.raises(cb.OptionError, match="did not fail"):
        cb.pictures.experiment(table[table.model == "gone"])


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    cb.save(odd_net(), model := tmp_path / "<i>.json")
    assert main(["compare", str(model), "--html", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert not any(markup in page for markup in ["<script", "<b>", "<i>", "src=", 'href="http', "@import"])
    drawn = ["<svg" + part.partition("</svg>")[0] + "</svg>" for part in page.split("<svg")[1:]]
    assert len(drawn) == 5
    assert f"{NAMES[3]} = $x$" in texts(drawn[1])
    assert set(NAMES) <= set(texts(drawn[3]))


@pytest.mark.parametrize("side", [5, 70])
def test_a_large_model_gets_a_short_page(tmp_path, side):
    cb.save_report(cb.compare(cb.generators.grid(side, 1000 // side + 70)), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert len(page) < 400_000
    assert "too large to draw" in page
    assert ("No exact answer" in page) == ("out of reach" in page) == (side == 70)


@pytest.mark.parametrize("package", ["matplotlib", "pygraphviz"])
def test_without_the_extra_there_is_a_clear_error_and_still_dot(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(cb.CliqueBPError, match=f"pip install {package}"):
        cb.pictures.network(sprinkler())
    assert cb.to_dot(cb.LoopyBP(sprinkler()).graph).count(" -- ") == 3
    assert r'[label="\"q\" \\N &amp;lt;"]' in cb.to_dot(odd_net())


def test_graphviz_shows_the_names_as_they_are():
    drawn = pygraphviz.AGraph(string=cb.to_dot(odd_net())).draw(format="svg", prog="dot")
    assert sorted(texts(drawn)) == sorted(NAMES)


def test_a_posterior_is_drawn_with_its_numbers_and_names_stay_text():
    net = cb.BayesNet(
        [
            cb.Node("<b>$a$", ["$x$", "y"], [0.25, 0.75]),
            cb.Node("many", range(10), np.full((2, 10), 0.1), parents=["<b>$a$"]),
        ]
    )
    drawn = cb.pictures.posterior(net, cb.JunctionTree(net).infer(), cb.LoopyBP(net).infer({"many": 9}))
    shown = texts(drawn._repr_svg_())
    assert {"<b>$a$", "$x$", "3 others", "100%", "Orange nodes have evidence"} <= set(shown)
    assert shown.count("25.0%") == 2
    for thing in net, cb.LoopyBP(net).infer_batch(cb.LoopyBP(net).sample(30)):
        assert "&lt;b&gt;" in thing._repr_html_()
        assert "<b>" not in thing._repr_html_()
    with pytest.raises(cb.OptionError, match="other variables"):
        cb.pictures.posterior(net, cb.LoopyBP(cb.generators.grid(2)).infer())


def test_of_a_large_model_the_neighbourhood_is_drawn(tmp_path):
    model = cb.generators.grid(12)
    drawn = cb.pictures.posterior(model, cb.LoopyBP(model).infer(), targets=[65], depth=2)
    assert "13 of 144 variables" in texts(drawn._repr_svg_())
    cb.save(model, source := tmp_path / "grid.json")
    assert main(["infer", str(source), "-e", "65=1", "--method=loopy", f"--html={tmp_path}/page.html"]) == 0
    assert "5 of 144 variables" in (tmp_path / "page.html").read_text("utf-8")


def test_a_gaussian_comparison_has_residuals_and_no_other_picture(tmp_path):
    both = cb.compare(cb.GaussianField([[1, 0.3, 0.3], [0.3, 1, 0.3], [0.3, 0.3, 1]], [1, 0, 0]))
    assert list(cb.pictures.residuals(both.loopy).axes[0].lines[0].get_ydata()) == list(both.loopy.residuals)
    for draw in cb.pictures.marginals, cb.pictures.error_against_time:
        with pytest.raises(cb.OptionError, match="discrete model"):
            draw(both)
    with pytest.raises(cb.OptionError, match="discrete model"):
        cb.save_report(both, tmp_path / "page.html")


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_an_experiment_is_drawn_from_its_file(tmp_path):
    table = cb.experiment(cb.generators.grid(3), output=tmp_path / "runs.csv")
    (line,) = cb.pictures.experiment(pandas.read_csv(tmp_path / "runs.csv")).axes[0].lines
    assert list(line.get_ydata()) == pytest.approx(table.mean_hellinger.tolist())
