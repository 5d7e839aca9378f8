import gzip
import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from axcgen.data import unpacking
from axcgen.data.reading import load_samples
from axcgen.data.samples import Features
from axcgen.errors import InputError

CLEAN = "width,height,kind\n1.5,2,b\n-0.25,,a\n3,4e2,b\n7,8,b\n"
VALUES = [[1.5, 2], [-0.25, np.nan], [3, 400], [7, 8]]
NAMED = Features(2, ("width", "height"))
BODY = CLEAN.partition("\n")[2]


def prefixed(*cells):
    return "".join(f"{cell}{line}\n" for cell, line in zip(cells, CLEAN.splitlines(), strict=True))


FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": " " + CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
    "spaces": CLEAN.replace(",", ", ").replace(" b", ' "b"'),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "no header": BODY,
    "marked without header": "\ufeff" + BODY,
    "title": "Beans measured in 2020,,\n,,\n" + CLEAN,
    "short title": "Beans\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy header": "# " + CLEAN,
    "pandas index": prefixed(",", "0,", "1,", "2,", "3,"),
    "R row names": prefixed("", '"1",', '"2",', '"3",', '"4",'),
    "KNIME row ids": prefixed("row ID,", "Row0,", "Row1,", "Row2,", "Row3,"),
    "empty margins": prefixed(*",,,,,").replace("\n", ",\n"),
    "empty rows": CLEAN.replace("a\n", "a\n\n,,\n") + "\n\n",
    "question mark": CLEAN.replace(",,", ",?,"),
    "label first": "Class,width,height\nb,1.5,2\na,-0.25,N/A\nb,3,400\nb,7,8\n",
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="a [table].csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load_samples(tmp_path / name, **options)

    return read


def assert_clean(samples):
    np.testing.assert_array_equal(samples.values, VALUES)
    assert (samples.classes, samples.labels.tolist()) == (("a", "b"), [1, 0, 1, 1])


@pytest.mark.parametrize("features", [None, NAMED, Features(2)], ids=["alone", "named", "unnamed"])
@pytest.mark.parametrize("form", FORMS)
def test_dialects(read, form, features):
    samples = read(FORMS[form], features=features)
    assert_clean(samples)
    assert samples.names == (None if FORMS[form].lstrip("\ufeff") == BODY else NAMED.names)


def test_other_files_and_frames(read, tmp_path):
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet(tmp_path / "t.parquet")
    arff = "% note\n@RELATION r\n@attribute 'width' real\n@attribute height numeric\n"
    arff += "@attribute kind {a,b}\n@DATA\n"
    assert_clean(read(gzip.compress(CLEAN.encode()), "t.csv.gz"))
    assert_clean(read(arff + BODY.replace(",,", ",?,").replace("a", "'a'"), "t.arff"))
    pandas = pd.DataFrame(frame.to_dict(as_series=False))
    for source in (tmp_path / "t.parquet", frame, frame.lazy(), pandas, pandas.convert_dtypes()):
        assert_clean(load_samples(source))
    assert_clean(load_samples(pandas.iloc[:, 1::-1], pandas.kind, features=NAMED))
    assert_clean(load_samples(VALUES, frame["kind"]))


def test_a_pipe_is_read():
    script = "from axcgen.data.reading import load_samples as load; print(load('/dev/stdin').classes)"
    done = subprocess.run([sys.executable, "-c", script], input=CLEAN, capture_output=True, text=True)
    assert done.stdout == "('a', 'b')\n"


@pytest.mark.parametrize(
    "name", ["Dry_Bean_Dataset.xlsx", "Dry_Bean_Dataset.arff.gz", "Dry_Bean_Dataset_semicolon.csv.gz"]
)
def test_forms_of_dry_bean(shared, name):
    clean, other = (load_samples(shared / "tabular" / file) for file in ("drybean.csv", name))
    np.testing.assert_allclose(other.values, clean.values, rtol=1e-6)
    np.testing.assert_array_equal(other.labels, clean.labels)
    assert (other.names, other.classes) == (clean.names, clean.classes)


def test_forms_of_avila(shared):
    expected = pd.read_csv(shared / "tabular/avila.csv")
    for name, rows in (
        ("avila-tr.txt", expected[:10430]),
        ("avila-ts.txt", expected[10430:]),
        ("avila.csv", expected),
    ):
        samples = load_samples(shared / "tabular" / name)
        np.testing.assert_array_equal(samples.values, rows.iloc[:, :-1])
        np.testing.assert_array_equal(np.array(samples.classes)[samples.labels], rows["class"])


def test_features_are_matched_by_name(read, caplog):
    caplog.set_level(logging.INFO, "axcgen")
    samples = read("note,HEIGHT ,Petal Width,y\nx,1,2,a\n", features=Features(2, ("petal_width", "height")))
    assert samples.values.tolist() == [[2, 1]]
    assert "column 'y'" in caplog.text and "doesn't read 'note'" in caplog.text
    assert read("a,A,y\n1,2,k\n", features=Features(2, ("A", "a"))).values.tolist() == [[2, 1]]
    assert read("p,q,y\n1,2,k\n", features=Features(2, ("x1", "x2"))).values.tolist() == [[1, 2]]


def test_label_choice(read):
    text = "first,Target,last\n1,2,3\n4,5,6\n"
    assert read(text).classes == (2, 5)
    assert read(text, label="FIRST").classes == read(text, label="1").classes == (1, 4)
    assert read(text, features=Features(2, label="last")).classes == (3, 6)
    assert read(text, features=Features(3), label="1", y=[0, 1]).values.shape == (2, 3)
    assert read("1,2,3\n4,5,6\n", features=Features(2, label="1"), need_labels=False).classes == (1, 4)
    assert read("1,2,3\n4,5,6\n", features=Features(3), need_labels=False).labels is None


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("10 -2 9", (-2, 9, 10)),
        ("01 2 3", ("01", "2", "3")),
        ("1.0 2.50 1.0", ("1.0", "2.50")),
        ("TRUE FALSE", ("FALSE", "TRUE")),
    ],
)
def test_labels_keep_their_spelling(read, labels, classes):
    assert read("x,y\n" + "".join(f"0.5,{label}\n" for label in labels.split())).classes == classes


def test_text_becomes_categories(read):
    samples = read("colour,wet,code,y\nred,TRUE,07,a\n?,false,8,b\nblue,True,07,a\n")
    np.testing.assert_array_equal(samples.values, [[1, 1, 7], [np.nan, 0, 8], [0, 1, 7]])
    assert samples.categories == {0: ("blue", "red")}
    coded = read(
        "code,y\n07,a\nNA,b\n", features=Features(1, None, frozenset([0]), literal=frozenset(["NA"]))
    )
    assert coded.categories == {0: ("07", "NA")}


def test_what_the_first_rows_do_not_show(read):
    samples = read("x;z;y\n" + "1;2;a\n" * 300 + "1,5;?;b\n")
    np.testing.assert_array_equal(samples.values[-1], [1.5, np.nan])
    with pytest.raises(InputError, match=r"column 'z' .* row 301 has the text 'two'"):
        read("x,z,y\n" + "1,2,a\n" * 300 + "1,two,b\n")


def test_an_unlabelled_row_of_missing_values_keeps_its_place(read):
    samples = read("width,height\n1,2\n,\n3,\n,\n\n", features=NAMED, need_labels=False)
    np.testing.assert_array_equal(samples.values, [[1, 2], [np.nan, np.nan], [3, np.nan]])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "empty"),
        ("\n\n", {}, "empty"),
        ("width,height,kind\n", {}, "no rows"),
        (
            CLEAN.replace("4e2", "tall"),
            {},
            "column 'height' must hold numbers, but row 3 has the text 'tall'",
        ),
        ('x,y\n"1,234",a\n"5,678",b\n', {}, "'1,234'.*decimal mark"),
        (CLEAN + "1,2\n", {}, "line 6 has 2 cells"),
        (CLEAN + "1,2,a,4\n", {}, "line 6 has 4 cells"),
        (CLEAN + "1,2,\n", {}, "row 5 has no label"),
        (CLEAN.encode("utf-16"), {}, "UTF-8"),
        (CLEAN.replace("b", "é").encode("cp1252"), {}, "UTF-8"),
        (CLEAN.replace("height", "width"), {}, "both named 'width'"),
        (CLEAN, {"features": Features(2, ("width", "depth"))}, "lacks the model's feature 'depth'"),
        (BODY, {"features": Features(3)}, "no column is left|takes 3 features"),
        (BODY, {"features": Features(1)}, "takes 1 features, but the data has 2"),
        (CLEAN, {"label": "sort"}, "--label 'sort'"),
        ("x,class,label\n1,a,b\n", {}, "'class', 'label'; pick one with --label"),
        ("x,y\n" + "".join(f"1,{at}.5\n" for at in range(50)), {}, "no regression"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals(read, text, options, cause):
    with pytest.raises(InputError, match=rf"table\].csv: .*({cause})"):
        read(text, **options)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ("absent.csv", None, "no such data file"),
        (VALUES, None, "no labels"),
        (VALUES, [1, 2], "4 samples but 2 labels"),
        (VALUES, np.eye(4)[:, :2], "one column"),
        (VALUES, [1, 2, np.nan, 1], "row 3 has no label"),
        ([[1, 2], [3]], [1, 2], "same shape"),
        (np.zeros((0, 2)), [], "no rows"),
    ],
)
def test_refusals_in_memory(x, y, cause):
    with pytest.raises(InputError, match=cause):
        load_samples(x, y)


def test_unpacking_stops_at_the_limit(read, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_UNPACKED_BYTES", 6400)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(gzip.compress(CLEAN.encode() * 1000), "t.csv.gz")


@settings(max_examples=150)
@given(
    form=st.sampled_from(list(FORMS)),
    at=st.integers(0, 60),
    cut=st.integers(0, 9),
    put=st.text(',;"\n 1.a\0', max_size=3),
)
def test_a_damaged_table_gives_samples_or_one_line(tmp_path_factory, form, at, cut, put):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text(FORMS[form][:at] + put + FORMS[form][at + cut :])
    try:
        samples = load_samples(path)
    except InputError as error:
        assert "\n" not in str(error)
        assert not isinstance(error.__cause__, LookupError | TypeError | AttributeError)
    else:
        assert len(samples) == len(samples.labels) > 0
