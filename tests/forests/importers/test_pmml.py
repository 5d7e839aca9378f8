from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from axcgen.data.reading import load_samples
from axcgen.errors import InputError
from axcgen.forests.importers import branching
from axcgen.models import load_model
from axcgen.options import ModelOptions
from tests.forests.importers.random_pmml import interpret, random_forest, random_rows

ROWS = random_rows(150)
SCHEMA = '<MiningSchema><MiningField name="y" usageType="target"/><MiningField name="x"/></MiningSchema>'


def stump(field="x", scores=("no", "yes"), function="classification", extra=""):
    return f"""<TreeModel functionName="{function}">{SCHEMA}{extra}<Node><True/>
        <Node score="{scores[0]}"><SimplePredicate field="{field}" operator="lessOrEqual" value="0.1"/></Node>
        <Node score="{scores[1]}"><True/></Node></Node></TreeModel>"""


def document(model, prolog=""):
    return f"""{prolog}<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><DataDictionary>
        <DataField name="x" optype="continuous" dataType="double"/>
        <DataField name="y" optype="categorical" dataType="string"><Value value="no"/><Value value="yes"/>
        </DataField></DataDictionary>{model}</PMML>"""


def derived(expression, kind="double"):
    field = f'<DerivedField name="d" optype="continuous" dataType="{kind}">{expression}</DerivedField>'
    return document(stump("d", extra=f"<LocalTransformations>{field}</LocalTransformations>"))


def apply(function, *operands):
    parts = (part if isinstance(part, str) else f"<Constant>{part}</Constant>" for part in operands)
    return f'<Apply function="{function}">{"".join(parts)}</Apply>'


def chain(output, link):
    """Two stumps' worth of logit: -2 on the left, 0 on the right."""
    outputs = (
        f'<OutputField name="raw"/><OutputField name="out" feature="transformedValue">{output}</OutputField>'
    )
    return document(f"""<MiningModel functionName="classification">{SCHEMA}
        <Segmentation multipleModelMethod="modelChain">
        <Segment><True/>{stump("x", (-2, 0), "regression", f"<Output>{outputs}</Output>")}</Segment>
        <Segment><True/><RegressionModel functionName="classification" normalizationMethod="{link}">{SCHEMA}
        <RegressionTable intercept="0" targetCategory="yes"><NumericPredictor name="out" coefficient="1"/>
        </RegressionTable><RegressionTable intercept="0" targetCategory="no"/>
        </RegressionModel></Segment></Segmentation></MiningModel>""")


X, RAW = '<FieldRef field="x"/>', '<FieldRef field="raw"/>'


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("pmml") / "model.pmml"

    def load(text):
        path.write_text(text)
        return load_model(path, ModelOptions())

    return load


def scores_of(design, rows):
    return design.scores(design.encode(load_samples(rows, features=design.features, need_labels=False)))


@settings(max_examples=60)
@given(seed=st.integers(0, 10**6))
def test_random_forests_equal_a_plain_interpreter(load, seed):
    root = random_forest(seed)
    expected = [interpret(root, row) for row in ROWS]
    design = load(ElementTree.tostring(root, "unicode"))
    found = [design.classes[at] for at in scores_of(design, pl.DataFrame(ROWS)).argmax(axis=1)]
    assert [label and got for label, got in zip(expected, found, strict=True)] == expected


@pytest.mark.parametrize(
    ("expression", "kind", "compute"),
    [
        (X, "float", np.float32),
        (apply("/", apply("-", X, 0.3), 0.7), "double", lambda x: (x - 0.3) / 0.7),
        (apply("+", 0.2, apply("*", X, 3)), "float", lambda x: np.float32(x * 3 + 0.2)),
        (apply("if", apply("isMissing", X), -1.0, X), "double", lambda x: np.where(np.isnan(x), -1, x)),
    ],
)
def test_derived_fields_are_exact(load, expression, kind, compute):
    design = load(derived(expression, kind))
    column = design.word.columns[0]
    edge = column.values_of(design.cut[0] - np.arange(2, dtype=np.uint64))
    x = np.concatenate([edge, np.nextafter(edge, 9), np.nextafter(edge, -9), [-5, 5, np.nan]])
    expected = ~(compute(x) <= (np.float32(0.1) if kind == "float" else 0.1))
    assert expected[:2].tolist() == [True, False]
    np.testing.assert_array_equal(scores_of(design, x[:, None]).argmax(axis=1), expected)


@pytest.mark.parametrize(
    ("output", "link"),
    [
        (apply("*", RAW, 0.5), "logit"),
        (apply("/", 1, apply("+", 1, apply("exp", apply("*", -0.5, RAW)))), "none"),
    ],
)
def test_binary_chains(load, output, link):
    design = load(chain(output, link))
    scores = scores_of(design, [[0.0], [1.0]])
    np.testing.assert_allclose(design.likelihoods(scores)[:, 1], [1 / (1 + np.e), 0.5], atol=1e-6)
    # A tie goes to the first table's class.
    assert [design.classes[at] for at in scores.argmax(axis=1)] == ["no", "yes"]


def test_a_leafs_score_overrides_its_distribution(load):
    counts = (
        '<ScoreDistribution value="no" recordCount="{}"/><ScoreDistribution value="yes" recordCount="1"/>'
    )
    for rival in (0, 1, 9):
        text = document(stump()).replace('"yes"><True/>', '"yes"><True/>' + counts.format(rival))
        assert scores_of(load(text), [[0.0], [1.0]]).argmax(axis=1).tolist() == [0, 1]


def nested(depth):
    test = '<Node score="no"><SimplePredicate field="x" operator="lessThan" value="{}"/></Node>'
    nodes = "".join(f"<Node><True/>{test.format(at)}" for at in range(depth))
    leaf = '<Node score="yes"><True/></Node>'
    return document(
        f'<TreeModel functionName="classification">{SCHEMA}{nodes}{leaf}{"</Node>" * depth}</TreeModel>'
    )


def test_a_deep_chain_needs_no_recursion(load):
    assert scores_of(load(nested(1500)), [[1498.0], [1499.0]]).argmax(axis=1).tolist() == [0, 1]


def doubling(levels, joined):
    """Each level's child is reached in two ways."""
    names = [f"f{at}" for at in range(2 * levels)]
    tests = [f'<SimplePredicate field="{name}" operator="lessThan" value="0"/>' for name in names]
    nodes = "".join(
        f'<Node score="no"><CompoundPredicate booleanOperator="{joined}">{a}{b}</CompoundPredicate>'
        for a, b in zip(tests[::2], tests[1::2], strict=True)
    )
    tree = f'<Node score="no"><True/>{nodes}<Node score="yes"><True/></Node>{"</Node>" * (levels + 1)}'
    schema = SCHEMA.replace("</M", "".join(f'<MiningField name="{name}"/>' for name in names) + "</M")
    fields = "".join(f'<DataField name="{name}" optype="continuous"/>' for name in names)
    model = (
        f'<TreeModel functionName="classification" noTrueChildStrategy="returnLastPrediction">{schema}{tree}'
    )
    return document(model + "</TreeModel>").replace("</DataDictionary>", fields + "</DataDictionary>")


REFUSALS = {
    "entities": document(stump(), '<!DOCTYPE PMML [<!ENTITY a "b">]>'),
    "not well-formed": document(stump())[:-30],
    "not PMML": "<html/>",
    "NeuralNetwork": document('<NeuralNetwork functionName="classification"/>'),
    "classifiers only": document(stump(function="regression")),
    "Surprise": document(stump()).replace("<True/></Node>", "<True/><Surprise/></Node>"),
    "Discretize": derived('<Discretize field="x"/>'),
    "'ln'": derived(apply("ln", X)),
    "-2.0": derived(apply("*", X, -2)),
    "'d'": derived('<FieldRef field="d"/>'),
    "weightedConfidence": document(stump()).replace(
        "<TreeModel", '<TreeModel missingValueStrategy="weightedConfidence"'
    ),
    "selectFirst": chain(RAW, "logit").replace("modelChain", "selectFirst"),
    "probit": chain(RAW, "probit"),
    "'0,1' where a number": document(stump()).replace("0.1", "0,1"),
    "deeper than the limit": nested(2001),
    "grow by more than": doubling(30, "or"),
}


@pytest.fixture
def few_copies(monkeypatch):
    monkeypatch.setattr(branching, "MAX_COPIED_NODES", 5000)


def test_too_many_surrogates_leave_a_design_for_complete_rows(load, few_copies):
    design = load(doubling(30, "surrogate"))
    rows = np.full((2, 61), -1.0)
    rows[1, -2] = 1
    assert scores_of(design, rows).argmax(axis=1).tolist() == [1, 0]
    rows[1, 1] = np.nan
    with pytest.raises(InputError, match=r"row 2 lacks 'f0'.*surrogate"):
        scores_of(design, rows)


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_their_cause(load, few_copies, cause):
    with pytest.raises(InputError, match=cause):
        load(REFUSALS[cause])
