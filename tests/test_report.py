"""The page and the plots for one fit."""

import base64
import inspect
import re
from dataclasses import dataclass, replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special, stats

import workbench as wb
from tests.support import as_datatree
from workbench.analyses import table_path
from workbench.api.reporting.report import write_report
from workbench.api.reporting.scalars import Scalars
from workbench.api.reporting.sections import ReportSections
from workbench.api.reporting.settings_text import setting_text
from workbench.api.reporting.story_text import story_blocks
from workbench.cli import main
from workbench.models import LinearRegression, White
from workbench.report import page, plots
from workbench.report.style import EXACT
from workbench.results import Check, Classification, Verdict

AWKWARD = ["<script>alert(1)</script>", "$x^$ & a/b", "重量"]


@pytest.fixture(scope="module")
def fit():
    model, data = LinearRegression.example()
    return wb.fit(model, {"X": pd.DataFrame(data["X"], columns=AWKWARD), "y": data["y"]})


def written(fit, tmp_path, show=None):
    verdict = fit.report(tmp_path / "fit.html", show=show)
    return verdict, (tmp_path / "fit.html").read_text("utf-8")


def labels_in_pictures(html):
    """For each picture, the texts that it shows."""
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    trees = (ElementTree.fromstring(base64.b64decode(unescape(each))) for each in pictures)
    return [{node.text for node in tree.findall(".//{*}text")} for tree in trees]


def without_colours(html):
    return re.sub("</?span[^>]*>", "", html)


def with_draws(fit, **sites):
    idata = fit.idata.copy(deep=True)
    for name, values in sites.items():
        idata["posterior"][name].values[...] = values
    return replace(fit, idata=idata)


def test_a_report_answers_its_questions_in_order_and_keeps_names_as_text(fit, tmp_path):
    groups = set(fit.idata.children)
    verdict, html = written(fit, tmp_path, show="w")
    parts = [
        "Is the computation right?",
        f"This run would have caught {verdict.resolution}",
        "Does the model suit the data?",
        "checks found nothing",
        "What did it find?",
        "90% interval",
        "<math",
        "HalfNormal(scale=1)",
        "numpyro.sample(",
        "How do I know?",
        "How well each was sampled",
        "<dt>seed</dt><dd>0</dd>",
        f"numpyro {numpyro.__version__}",
    ]
    places = [without_colours(html).index(part) for part in parts]
    assert places == sorted(places)
    assert len(html.encode()) < 3e6
    assert "could not be drawn" not in html
    assert "<script" not in html
    assert f"w[{AWKWARD[0]}]" in unescape(html)
    labels = labels_in_pictures(html)
    assert len(labels) == 9
    for name in AWKWARD:  # in the marginals, priors, ranks, traces and pairs
        assert sum(f"w[{name}]" in shown for shown in labels) == 5
    assert set(fit.idata.children) == groups
    assert not pyplot.get_fignums()


def test_a_wrong_fit_is_told_which_quantity_by_how_much_and_what_to_try(fit, tmp_path):
    verdict, html = written(with_draws(fit, w=fit.draws["w"] + [0, 0, 1]), tmp_path)
    assert verdict.status == "fail"
    opening = unescape(html[: html.index("What did it find?")])
    assert all(words in opening for words in ("w[重量]", "Monte Carlo errors apart", "What to try"))
    assert "would have caught" not in html
    assert "could not be drawn" not in html


@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_broken_draws_still_get_a_page(fit, tmp_path, value):
    verdict, html = written(with_draws(fit, **dict.fromkeys(fit.draws, value)), tmp_path)
    assert verdict.status == "fail"
    assert verdict.reasons[0] in unescape(html)
    assert "could not be drawn" not in html


def many_groups(counts):
    level = numpyro.sample("level", dist.Normal(1.0, 2.5))
    with numpyro.plate("group", len(counts)):
        effect = numpyro.sample("effect", dist.Normal(0.0, 0.3))
        numpyro.sample("counts", dist.Poisson(2.0 ** (level + effect)), obs=counts)


def test_a_plain_function_with_hundreds_of_parameters_shows_the_worst_few(tmp_path):
    counts = np.random.default_rng(0).poisson(2.0, 200)
    fit = wb.fit(many_groups, {"counts": counts}, chains=2, draws=200)
    effect = fit.draws["effect"].copy()
    effect[0, :, 137] += 3
    verdict, html = written(with_draws(fit, effect=effect), tmp_path)
    assert verdict.status == "fail"
    assert "30 of 201 quantities" in html
    assert "<td>level</td>" in html
    assert "~ Normal(loc=1, scale=2.5)" in html
    assert "def many_groups(counts):" in without_colours(html)
    assert "could not be drawn" not in html
    marginals, *others = labels_in_pictures(html)
    assert "level" in marginals
    assert sum("effect[137]" in shown for shown in others) == 3  # ranks, traces and pairs
    assert len(html.encode()) < 3e6
    assert "the first 12 of 201" in fit._repr_html_()


def test_a_failed_check_comes_before_a_slow_chain():
    draws = np.random.default_rng(0).normal(size=(4, 200, 50))
    draws[..., 7] = draws[..., 7].cumsum(axis=1)
    verdict = Verdict("fail", "", (Check("tail", "w[31] ↑", 0.05, 0.1, 0.01, 5.0, False),))
    assert Scalars.of(as_datatree({"w": draws})).worst(2, verdict) == [31, 7]


def test_the_exact_curve_is_the_exact_density_even_when_the_draws_are_elsewhere(fit):
    exact = fit.model.exact(**fit.data)
    figure = wb.plots.plot_marginals(with_draws(fit, w=fit.draws["w"] + 1), exact)
    axis = next(axis for axis in figure.axes if axis.get_xlabel() == "w[重量]")
    (line,) = axis.lines
    x, density = line.get_data()
    assert line.get_color() == EXACT
    # The curve covers at least the central 98% of a thousand exact draws.
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.03)
    assert np.average(x, weights=density) == pytest.approx(
        exact.mean["w"][2], abs=0.1 * exact.sd["w"][2]
    )


def test_sorted_class_probabilities_keep_each_row_with_its_own_label():
    chance = np.array([0.9, 0.1, 0.5])
    sampled = Classification(np.stack([1 - chance, chance], 1), np.array(["no", "yes"]))
    (axis,) = plots.probabilities(None, sampled, None, (None, np.array([1, 0, 0]))).axes
    data, curve = axis.lines
    assert curve.get_xydata().tolist() == [[0, 0.1], [1, 0.5], [2, 0.9]]
    assert sorted(data.get_xydata().tolist()) == [[0, 0], [1, 0], [2, 1]]
    assert axis.get_ylabel() == "chance that\ny is yes"


def test_one_chain_has_a_rank_plot(fit):
    assert (
        len(wb.plots.plot_rank(fit.idata.isel(chain=[0], missing_dims="ignore")).axes[0].lines) == 2
    )


def test_notebooks_show_fits_verdicts_and_figures(fit):
    verdict = wb.verify(with_draws(fit, w=fit.draws["w"] + [1, 0, 0]))
    for html in (fit._repr_html_(), verdict._repr_html_()):
        assert "<table" in html
        assert "<script" not in html
        assert AWKWARD[0] in unescape(html)
    assert wb.plots.plot_errors(verdict)._repr_png_().startswith(b"\x89PNG")


def test_mathematics_carries_no_markup():
    lines = [r"\text{<img src=x>} a < b \sim \sigma", r"\frac{"]
    html = page.render("notebook", title="", subtitle="", blocks=[page.Equations(lines)])
    assert "<img" not in html
    assert "<mi>σ</mi>" in html


def test_a_table_keeps_the_digits_of_a_value_far_from_zero():
    frame = pd.DataFrame({"mean": [1700000000.25, 1 / 3, np.nan]}, ["a", "b", "c"])
    assert [row[1] for row in page.Table.of("", frame).rows[1:]] == [
        "1700000000.25",
        "0.333333",
        "–",
    ]


def test_a_report_never_replaces_data(fit, tmp_path, capsys):
    table = tmp_path / "data.csv"
    table.write_text("x,y\n")
    with pytest.raises(ValueError, match=r"must end in \.html"):
        write_report(fit, table)
    assert table.read_text() == "x,y\n"

    saved = tmp_path / "fit.html"
    saved.write_text("a fit")
    assert main(["report", str(saved), "--out", str(tmp_path / "." / "fit.html")]) == 2
    assert "the fit itself" in capsys.readouterr().err
    assert saved.read_text() == "a fit"


def test_the_command_reports_on_a_saved_fit_and_exits_1_if_it_is_wrong(fit, tmp_path):
    with_draws(fit, w=fit.draws["w"] + 1).save(tmp_path / "fit.nc")
    assert main(["report", str(tmp_path / "fit.nc"), "--out", str(tmp_path / "fit.html")]) == 1
    assert "The fit is wrong." in (tmp_path / "fit.html").read_text("utf-8")


def test_ranks_of_slow_but_correct_chains_are_thinned_before_they_are_tested():
    independent = np.random.default_rng(0).normal(size=(4, 200))
    (axis,) = wb.plots.plot_rank(as_datatree({"w": independent.repeat(5, axis=1)})).axes
    assert all(len(line.get_xdata()) <= 250 for line in axis.lines)


def test_a_predictive_check_does_not_pool_columns_of_different_units():
    def two_columns(X):
        numpyro.sample("X", dist.Normal(numpyro.sample("mean", dist.Normal(X[0], 9.0))), obs=X)

    X = pd.DataFrame(np.random.default_rng(0).normal([0, 1000], size=(20, 2)), columns=["a", "b"])
    (axis,) = wb.plots.plot_replicates(wb.fit(two_columns, {"X": X}, draws=20), column=1).axes
    assert axis.get_xlabel() == "b"
    assert axis.get_xlim()[0] > 900


@pytest.mark.parametrize("plot", ["plot_predictions", "plot_replicates"])
@pytest.mark.parametrize("column", ["nonsense", 1, -2, 0.0, True, None, [0]])
def test_a_column_that_does_not_exist_is_an_error(fit, plot, column):
    with pytest.raises(ValueError, match="column picks an observed column, and must be 0"):
        getattr(wb.plots, plot)(fit, column=column)


@pytest.mark.parametrize("plot", [name for name in wb.plots.__all__ if name.startswith("plot_")])
def test_no_argument_of_a_plot_is_ignored(fit, plot):
    function, required = getattr(wb.plots, plot), {"fit": fit}
    if plot == "plot_effect":
        table = wb.table({"x": np.arange(9.0), "y": np.arange(9.0) % 4}, y="y")
        required = {"fit": wb.fit(wb.models.LinearRegression(), table), "name": "x"}
    for name in inspect.signature(function).parameters:
        cause = "no input 'nonsense'" if name in ("name", "by") else f"(?i){name}"
        with pytest.raises((TypeError, ValueError), match=cause):
            function(**required | {name: "nonsense"})


def test_a_page_shows_neither_a_users_comments_nor_their_folders():
    @dataclass(frozen=True)
    class Own:
        source: Path

        def __call__(self, y):
            # The password is swordfish.
            numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal())), obs=y)

    fit = wb.fit(Own(Path("/home/ada/wards.csv")), {"y": [0.3, 1.1]}, draws=10)
    shown = str(story_blocks(fit))
    assert all(words in shown for words in ("numpyro.sample(", "wards.csv"))
    assert not any(words in shown for words in ("swordfish", "/home/ada"))


def test_a_printed_summary_hides_no_column(fit, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    summary = fit.summary()
    with pd.option_context("display.max_columns", 0):  # as in a terminal
        printed = str(summary)
        assert pd.get_option("display.max_columns") == 0
    assert isinstance(summary, pd.DataFrame)
    assert {"eti90_lb", "eti90_ub", "r_hat", *summary.columns} <= set(printed.split())
    assert "..." not in printed
    assert max(map(len, printed.splitlines())) <= 80


def test_sorted_predictions_keep_each_row_with_its_own_observation(fit):
    (axis,) = wb.plots.plot_predictions(fit).axes
    order = np.argsort(fit.predict({"X": fit.data["X"]}).mean)
    lower = fit.model.exact(**fit.data).predict(fit.data["X"]).interval()[0]
    assert axis.lines[0].get_ydata() == pytest.approx(fit.data["y"][order])
    assert axis.lines[1].get_ydata() == pytest.approx(lower[order])


def test_a_report_gives_the_verdict_that_verify_gives_with_an_automatic_reference():
    def one_mean(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal())), obs=y)

    fit = wb.fit(one_mean, {"y": [0.3, 1.1]})
    account = ReportSections.of(fit)
    assert account.verdict.notes
    assert str(account.verdict) == str(wb.verify(fit))
    assert account.exact.mean["mean"] == pytest.approx(1.4 / 3, abs=1e-4)


@pytest.fixture(scope="module")
def penguins():
    columns = {"y": "body_mass_g", "x": ["flipper_length_mm", "species"]}
    return wb.fit(LinearRegression(), wb.table(table_path("penguins"), **columns))


def test_a_report_speaks_of_columns_and_levels_and_gives_one_tail_ess(penguins, tmp_path):
    verdict, html = written(penguins, tmp_path)
    assert not any(code in html for code in ("eti90", "Centred(", "ess_tail"))
    assert "the baseline, Adelie" in html
    assert "<td>species=Gentoo</td>" in html.partition("The priors, by input")[2]
    labels = set().union(*labels_in_pictures(html))
    assert "body_mass_g" in labels
    assert not any(label.startswith("p=") for label in labels if label)
    sampled = html.partition("How well each was sampled")[2].partition("</table>")[0]
    tails = re.findall(r"<td>([\d.]+)</td><td>[\d.]+</td></tr>", sampled)
    assert min(map(float, tails)) == round(verdict.diagnostics["tail ESS"])


def test_show_chooses_sites_or_single_elements(penguins, tmp_path):
    assert Scalars.of(penguins, ["noise_sd", "w[species=Gentoo]"]).names == [
        "noise_sd",
        "w[species=Gentoo]",
    ]
    with pytest.raises(ValueError, match="show names 'slope', but the parameters are"):
        penguins.report(tmp_path / "fit.html", show="slope")


def test_coefficients_and_scales_come_before_effects_and_their_raw_forms():
    def hierarchy(y):
        z = numpyro.sample("z", dist.Normal().expand([20, 2]).to_event(2))
        scale = numpyro.sample("scale", dist.HalfNormal().expand([2]).to_event(1))
        effect = numpyro.deterministic("effect", z * scale)
        beta = numpyro.sample("beta", dist.Normal().expand([2]).to_event(1))
        numpyro.sample("y", dist.Normal(beta + effect), obs=y)

    y = np.random.default_rng(0).normal(size=(20, 2))
    keys = Scalars.of(wb.fit(hierarchy, {"y": y}, chains=1, draws=10)).keys
    sites = list(dict.fromkeys(key.partition("[")[0] for key in keys))
    assert (set(sites[:2]), sites[2:]) == ({"beta", "scale"}, ["effect", "z"])


def test_unmixed_chains_are_not_shown_as_passing_and_are_advised_once(fit):
    apart = with_draws(fit, w=fit.draws["w"] + np.arange(4)[:, None, None])
    sections = ReportSections.of(apart)
    (table,) = sections.comparisons()
    assert "passed" not in table.rows[0]
    assert " ".join(sections.judgement()[0].reasons).count("fit again with more chains") == 1


@pytest.mark.parametrize(("spacing", "tilt"), [(0.05, 0), (0.2, 0), (0.5, 0.01), (0.35, 0.06)])
def test_a_reference_on_a_grid_gets_a_smooth_density(spacing, tilt):
    """A standard normal, as one coordinate of a tilted grid in two."""
    along, across = np.meshgrid(np.arange(-5, 5, spacing), np.arange(-5, 5, 0.4))
    nodes = (np.sqrt(1 - tilt**2) * along + tilt * across).ravel()
    shares = special.softmax(-(along**2 + across**2).ravel() / 2)

    def on_nodes(rng, count):
        return rng.choice(nodes, (count, 1), p=shares)

    exact = wb.Posterior("a grid", {"w": ()}, np.zeros(1), np.eye(1), on_nodes)
    draws = as_datatree({"w": np.random.default_rng(0).normal(size=(4, 1000))})
    x, density = wb.plots.plot_marginals(draws, exact).axes[0].lines[0].get_data()
    error = np.sqrt(stats.norm.pdf(x) / (40_000 * (x[1] - x[0])))  # of a bin's count
    assert np.all(np.abs(density - stats.norm.pdf(x)) < 4 * error)


def test_a_kernel_reads_as_it_was_typed():
    kernel = (White(1.0) + White(2.0)) * White(3.0)
    typed = "(White(amplitude=1) + White(amplitude=2)) × White(amplitude=3)"
    assert setting_text(kernel) == typed


def test_a_symmetric_matrix_shows_each_entry_once():
    any_matrix = np.random.default_rng(0).normal(size=(2, 9, 2, 2))
    symmetric = any_matrix + any_matrix.mT
    sites = {"a": any_matrix, "s": symmetric, "r": np.where(np.eye(2), 1, symmetric)}
    assert Scalars.of(as_datatree(sites)).keys[4:] == ["s[0, 0]", "s[0, 1]", "s[1, 1]", "r[0, 1]"]
