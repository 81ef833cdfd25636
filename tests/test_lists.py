"""A CSV list gives the clean list's result, or a message that names the cause."""

import pytest

from fewmany.datasets.lists import read_list
from fewmany.runtime.errors import FewmanyError
from fewmany.tables import as_csv
from helpers import picture


@pytest.fixture
def read(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("a.png", "b c.png"):
        picture(0).save(tmp_path / "images" / name)

    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return [(path.name, label) for path, label in read_list(tmp_path / "list.csv")]

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "filename,label\na.png,NA\nb c.png,007\n",
        "a.png,NA\nb c.png,007",
        "NA,a.png\n007,b c.png",
        "\ufeffFile Name;CLASS\r\nimages\\a.png;NA\r\nimages\\b c.png;007\r\n",
        "sep=;\nimage;category\na.png;NA\nb c.png;007\n;\n;\n",
        "My photos, summer\n\nLabel\tPath\nNA\timages/a.png\n\n007\timages/b c.png\n",
        "Classes for cat.png\npath,label\na.png,NA\nb c.png,007\n",
        '"path", "label"\r"a.png", "NA" \r"b c.png", "007"\r',
        ",id,name,path,label,notes\n0,5,first,a.png,NA,\n1,6,second,b c.png,007,blurred\n",
        "Datei,Art\na.png,NA\nb c.png,007\n",
        "path,label\nb c.png,007\npath,label\na.png,NA\na.png,NA\n",
    ],
)
def test_as_people_save_it(read, text):
    assert read(text) == [("a.png", "NA"), ("b c.png", "007")]


def test_a_comma_in_a_label_is_not_the_separator(read):
    assert read("a.png;cat, ginger\nb c.png;dog\n") == [
        ("a.png", "cat, ginger"),
        ("b c.png", "dog"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na.png,cat\ngone.png,dog\n", r"do not exist: gone\.png \(line 3\)"),
        ("path,label\na.png,cat\nb c.png,\n", "line 3, has no label"),
        ("path,label\na.png,cat, ginger\n", "line 2, has more cells"),
        ("a.png,cat\nb c.png,Cat\n", "Cat and cat"),
        ("a.png,cat,pet\n", "which column is the label"),
        ("path,label,class\na.png,1,cat\n", "several label columns"),
        ("a.png\nb c.png\n", "a column of labels"),
        ("a.png,\nb c.png,dog\n", "line 1, has no label"),
        ("path,label\n", "lists no images"),
        ("", "a column of image files"),
    ],
)
def test_what_is_ambiguous_is_named(read, text, message):
    with pytest.raises(FewmanyError, match=message):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(FewmanyError, match="CSV UTF-8"):
        read("a.png,café\n", "cp1252")


def test_written_text_never_starts_a_formula():
    cells = ["=1+1", "@SUM(A1)", " +x", "-cat", "-1", -2.5, "a=b", 'say "a,b"']
    assert as_csv(["h"], [cells]) == 'h\n\'=1+1,\'@SUM(A1),\' +x,\'-cat,-1,-2.5,a=b,"say ""a,b"""\n'
