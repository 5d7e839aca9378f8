import numpy as np
import pandas as pd
import pytest

from axcgen.errors import InputError
from tests.toy import CODES, toy_point


@pytest.mark.parametrize(
    ("classes", "kind"), [(("no", "yes"), "U"), ((3, 7), "i"), ((False, True), "b"), ((1, "x"), "O")]
)
def test_labels_keep_their_type(classes, kind):
    labels = toy_point(classes=classes).predict([[10, 0], [0, 10]])
    assert (labels.tolist(), labels.dtype.kind) == (list(classes), kind)


def test_an_array_a_frame_and_a_file_give_the_same_scores(tmp_path):
    point, frame = toy_point(), pd.DataFrame(CODES, columns=["a", "b"])
    frame.assign(label="yes").to_csv(tmp_path / "rows.csv", index=False)
    for rows in (CODES, frame, tmp_path / "rows.csv"):
        assert np.array_equal(point.scores(rows), point.design.scores(CODES))


def test_bad_requests_write_nothing(tmp_path):
    (tmp_path / "file").write_text("mine")
    for folder, options, message in [
        ("file", {}, "is a file"),
        ("rtl", {"rows": 3}, "--vectors"),
        ("rtl", {"vectors": CODES, "rows": 0}, "--rows must be at least 1"),
        ("rtl", {"name": "a b"}, "--name"),
    ]:
        with pytest.raises(InputError, match=message):
            toy_point().verilog(tmp_path / folder, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_written_circuit_keeps_its_options_and_its_design(tmp_path, caplog):
    toy_point().verilog(tmp_path)
    with pytest.raises(InputError, match="another --scores"):
        toy_point().synth(rtl=tmp_path, scores=True)
    assert toy_point().synth(rtl=tmp_path) == toy_point().synth()
    assert "another design" not in caplog.text
    toy_point(bias=4).synth(rtl=tmp_path)
    assert "another design" in caplog.text
