import gzip
import json

import numpy as np
import pytest

from hardwon import errors
from tests.durability.rig import names, needs_linux, random_vectors

EXPECTED = [
    ("a", 'Café, "crème"\nand tea', {"price": 2.5, "zip": "01234", "new": True}),
    ("7", "plain water", {"price": 3, "zip": "98765"}),
]
CSV = 'id,text,price,zip,new\na,"Café, ""crème""\nand tea",2.5,01234,true\n7,plain water,3,98765,\n'
SEMICOLONS = (
    'ID;Text;price;zip;new\na;"Café, ""crème""\nand tea";2,5;01234;TRUE\n7;plain water;3;98765\n'
)
ROWS = [{"id": 7 if id == "7" else id, "text": text, **more} for id, text, more in EXPECTED]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
NESTED = "\n".join(json.dumps({"_id": i, "page_content": t, "metadata": m}) for i, t, m in EXPECTED)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def held(mem, name="notes"):
    return [(r.id, r.text, r.metadata) for r in reversed(mem.collection(name).list())]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.csv", CSV),
        ("notes.csv", "\ufeffMy drinks\n,,\n\n" + CSV + ",,,,\n\n"),
        ("notes.csv", "sep=;\r\n" + SEMICOLONS),
        ("notes.txt", SEMICOLONS.replace(";", "\t")),
        ("notes.csv", CSV.replace("\n7,", "\nid,text,price,zip,new\n7, ")),
        ("notes.csv", "Content,,,,\n,,,,\n" + CSV),
        ("notes.csv", "Text\n" + SEMICOLONS),
        ("notes.CSV.GZ", gzip.compress(CSV.encode())),
        ("notes.csv.gz", gzip.compress(CSV.encode())),
        ("notes.jsonl", LINES),
        ("notes.json", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n")),
        ("notes", NESTED),
        ("notes.json", json.dumps(ROWS, indent=2)),
        ("notes.jsonl", json.dumps(ROWS)),
    ],
)
def test_each_way_of_saving_gives_the_same_records(mem, write, name, content):
    done = mem.import_file(write(name, content))
    assert held(mem) == EXPECTED and done.added == {"collection notes": 2}
    assert mem.collection("notes").search("water")[0].id == "7"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(mem, write, encoding):
    file = write("notes.csv", CSV.encode(encoding))
    with pytest.raises(errors.InputError, match=r"line \d: .*encoding"):
        mem.import_file(file)
    mem.import_file(file, encoding=encoding)
    assert held(mem) == EXPECTED


@pytest.mark.parametrize(
    "cells",
    [
        ["1.234", "5"],
        ["01/02/2024", "03/04/2024"],
        ["12", "about 5"],
        ["3/15/24", "4/1/24"],
        [".5", ".25"],
        ["1.1", "1.10"],
        ["3.10", "3.11"],
        ["7", "007"],
        ["12", "9007199254740993"],
    ],
)
def test_doubtful_numbers_stay_text_and_the_import_says_so(mem, write, cells):
    done = mem.import_file(write("notes.csv", f"id;text;n\nb;one;{cells[0]}\na;two;{cells[1]}"))
    assert [metadata["n"] for *_, metadata in held(mem)] == cells
    assert "'n' was kept as text" in done.notes[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1,234", "\u22121,234.5"], [1234, -1234.5]),
        (["1.0", "2.5"], [1.0, 2.5]),
        (["1.10", "3.00"], [1.1, 3.0]),
        (["1.10", "-2.25"], [1.1, -2.25]),
        (["1,10", "2,25"], [1.1, 2.25]),
        (["1e-05", "#N/A"], [1e-5, None]),
        (['["a", "b"]', "[]"], [["a", "b"], []]),
        (["NA", "EU"], ["NA", "EU"]),
        (["01/02/2024", "15/03/2024"], ["2024-02-01", "2024-03-15"]),
        (["1/2/2024", "3/15/2024"], ["2024-01-02", "2024-03-15"]),
        (["2 May 2024", "15 March 2024"], ["2024-05-02", "2024-03-15"]),
    ],
)
def test_a_column_is_read_in_the_one_way_that_fits_all_its_cells(mem, write, cells, values):
    done = mem.import_file(write("notes.csv", f"id;text;n\nb;one;{cells[0]}\na;two;{cells[1]}"))
    assert [metadata["n"] for *_, metadata in held(mem)] == values and not done.notes


def test_a_column_is_an_amount_or_a_text_by_its_name_or_when_told(mem, cli, write):
    file = write("notes.csv", "id,text,Unit price,size,release,room\na,one,1.10,1.10,1.10,12\n")
    assert "--as-number" in mem.import_file(file).notes[0]
    assert held(mem)[0][2] == {"Unit price": 1.1, "size": "1.10", "release": "1.10", "room": 12}
    mem.import_file(file, as_number=["Size"], as_text=["room", "unit price"], overwrite=True)
    assert held(mem)[0][2] == {"Unit price": "1.10", "size": 1.1, "release": "1.10", "room": "12"}
    file = write("notes.csv", "text,n\none,1\ntwo,many\n")
    for column, cause in (("n", "line 3 has 'many'"), ("m", "no column 'm'"), ("text", "use")):
        assert cause in cli("import", file, "--as-number", column).stderr


GOOD = "".join(json.dumps({"id": id, "text": "fine"}) + "\n" for id in names(600))
VECTORS = "".join(json.dumps({"id": id, "vector": [1, 2]}) + "\n" for id in names(4200))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("n.jsonl", GOOD + "\n{broken", "line 602: .*malformed"),
        ("n.jsonl", "{broken\n" + GOOD, "line 1: "),
        ("n.jsonl", GOOD + "[1]", "line 601: .*object"),
        ("n.jsonl", GOOD + '{"id": "x"}', "line 601: .*no 'text'"),
        ("n.jsonl", GOOD + '{"text": 5}', "line 601: .*string"),
        ("n.jsonl", GOOD + '{"id": null, "text": "a"}', "line 601: .*'id'"),
        ("n.jsonl", GOOD + '{"id": "3", "text": "other"}', "line 601: .*also that of line 4"),
        ("n.jsonl", GOOD + '{"text": "a", "vector": [1]}', "line 601: .*no vector"),
        ("n.jsonl", GOOD + '{"text": "a", "x": ' + "[" * 99 + "]" * 99 + "}", "line 601: .*nested"),
        ("n.jsonl", GOOD + "[" * 100_000, "line 601: .*nested"),
        ("n.jsonl", VECTORS + '{"vector": [1, 2, 3]}', "line 4201: .*dimension 2"),
        ("n.jsonl", VECTORS + '{"vector": [0, 0]}', "line 4201: .*zero"),
        ("n.jsonl", VECTORS + '{"vector": ["1", 2]}', "line 4201: .*numbers"),
        ("n.jsonl", VECTORS + '{"text": "a"}', "line 4201: .*no vector"),
        ("n.json", '[\n{"text": "a"},\n{"text": }]', "line 3"),
        ("n.csv", 'id,text\na,"two\nlines"\nb,one, two', "line 4: .*3 cells"),
        ("n.csv", 'id,text\na,fine\nb,"never closed\nc,more', "line 3: .*must end with"),
        ("n.csv", "id,text\na,fine\n,no id", "line 3: .*'id'"),
        ("n.csv", 'id,vector\na,"[1, 2]"\nb,[1 nan]', "line 3: .*NaN"),
        ("n.csv", "id,body\na,b", "text_field"),
        ("n.csv", "text,n,n\na,1,2", "two columns"),
        ("n.csv", "id,text\n", "no records"),
        ("n.csv", "\n", "empty"),
        ("n.csv.gz", gzip.compress(CSV.encode())[:-9], "gzip"),
        ("n.npy", b"\x93NUMPY\x01\x00", "npy"),
    ],
    ids=range(25),
)
def test_a_bad_row_is_named_and_nothing_comes_in(mem, words, write, name, content, message):
    with pytest.raises(errors.InputError, match=message):
        mem.import_file(write(name, content))
    assert not list(mem.collections) and not words.seen
    assert mem._context.db.value("SELECT count(*) FROM records") == 0


def test_rows_without_ids_can_be_imported_again(mem, write):
    file = write("notes.csv", f"text,label\nsame,a\n{'long ' * 900},b\nsame,a\n")
    assert mem.import_file(file).passed_over[0].count == 1
    assert "2 of them replaced" in mem.import_file(file).notes[0]
    assert len(mem.collection("notes")) == 2


@pytest.mark.parametrize("row", ["1,another,2", "1,mine,3"])
def test_a_stored_record_is_replaced_only_when_asked(mem, cli, write, tmp_path, row):
    np.save(tmp_path / "v.npy", np.eye(2))
    options = ["--vectors", tmp_path / "v.npy"]
    mem.collection("notes").put("1", "mine", [[0, 1]], {"n": 2})
    file = write("notes.csv", f"id,text,n\n0,new,1\n{row}\n")
    refused = cli("import", file, *options)
    assert refused.exit_code == 1 and "line 3: 'notes' has another record" in refused.output
    assert held(mem) == [("1", "mine", {"n": 2})]
    assert "1 of them replaced" in cli("import", file, *options, "--overwrite").output
    assert cli("import", file, *options).exit_code == 0
    record = mem.collection("notes").get("1")
    assert f"1,{record.text},{record.metadata['n']}" == row


def test_a_column_alone_keeps_all_its_rows(mem, write):
    mem.import_file(write("notes.csv", 'text\nfirst\ndocument\n"one, content, two"\n'))
    assert {text for _, text, _ in held(mem)} == {"first", "document", "one, content, two"}


def test_a_row_that_lacks_cells_is_named(mem, write):
    done = mem.import_file(write("notes.csv", "id,text,n\n1,whole,3\n2,cut sho"))
    assert done.notes[0].startswith("Line 3 is the first with fewer cells")


def test_a_mistyped_text_field_does_not_leave_vectors_without_texts(mem, write):
    file = write("notes.jsonl", '{"body": "a", "vector": [1, 2]}')
    with pytest.raises(errors.InputError, match="'bdy'"):
        mem.import_file(file, text_field="bdy")
    assert not list(mem.collections)


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2"])
def test_npy_rows_are_named_by_number(mem, tmp_path, dtype):
    vectors, seen = np.asfortranarray(random_vectors(50).astype(dtype)), []
    np.save(tmp_path / "points.npy", vectors)
    for _ in range(2):
        mem.import_file(tmp_path / "points.npy", metric="l2sq", progress=lambda *n: seen.append(n))
    assert np.array_equal(mem.collection("points").vectors(names(50)), vectors) and seen
    np.save(tmp_path / "more.npy", random_vectors(5, seed=1))
    with pytest.raises(errors.MismatchError, match=r"row 0: .*overwrite"):
        mem.import_file(tmp_path / "more.npy", "points")


def test_a_gzipped_npy_is_read(mem, write, tmp_path):
    np.save(tmp_path / "v.npy", np.eye(2))
    mem.import_file(write("points.npy.gz", gzip.compress((tmp_path / "v.npy").read_bytes())))
    assert np.array_equal(mem.collection("points").vectors(names(2)), np.eye(2))


def test_a_bad_npy_is_refused(mem, tmp_path):
    vectors = random_vectors(20)
    vectors[13, 2] = np.inf
    for array, message in [
        (vectors, "row 13: .*infinity"),
        (np.array([{"pickled": 1}]), "npy"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.array([["a"]]), "numbers"),
    ]:
        np.save(tmp_path / "points.npy", array)
        with pytest.raises(errors.InputError, match=message):
            mem.import_file(tmp_path / "points.npy")
    assert not list(mem.collections)


def test_the_command_takes_field_names_and_a_file_of_vectors(mem, cli, write, tmp_path):
    file = write("rows.csv", "sku,Body\nx,first\ny,second\n")
    options = ["--id-field", "SKU", "--text-field", "body", "--collection", "notes"]
    np.save(tmp_path / "v.npy", np.eye(3))
    result = cli("import", file, *options, "--vectors", tmp_path / "v.npy")
    assert result.exit_code == 1 and "2 records" in result.output and "3 vectors" in result.output
    np.save(tmp_path / "v.npy", np.eye(2))
    assert (
        "collection notes  2"
        in cli("import", file, *options, "--vectors", tmp_path / "v.npy").output
    )
    assert mem.collection("notes").search([0, 1])[0].text == "second"


def test_wrong_arguments_are_named(mem, write, tmp_path):
    file = write("notes.csv", CSV)
    with pytest.raises(errors.MissingFileError):
        mem.import_file(tmp_path / "absent.csv")
    for options, message in [
        ({"txt_field": "a"}, "txt_field"),
        ({"id_field": "sku"}, "sku"),
        ({"encoding": "klingon"}, "klingon"),
    ]:
        with pytest.raises(errors.InputError, match=message):
            mem.import_file(file, **options)


CAPPED = """
import resource, sys, time, psutil, hardwon
from hardwon.errors import InputError
mem = hardwon.open(sys.argv[1])
notes = mem.collection("notes")
notes.put("a", vectors=[[1, 2]])
cap = psutil.Process().memory_info().vms + 700 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
deep = []
for _ in range(100_000):
    deep = [deep]
loop = {}
loop["loop"] = loop
for call in (
    lambda: mem.import_file(sys.argv[2]),
    lambda: mem.import_file(sys.argv[3]),
    lambda: mem.kv.set("deep", deep),
    lambda: mem.kv.set("loop", loop),
    lambda: mem.kv.set("big", "x" * 10**8),
    lambda: mem.kv.set("k" * 10**8, 1),
    lambda: notes.put("b", "x" * 10**8, [[1, 2]]),
    lambda: mem.collection("wide").put("b", vectors=[[1.0] * 10**6]),
):
    try:
        call()
    except InputError as error:
        print(type(error).__name__)
print(len(notes.search([1, 2], k=10**12)), len(mem.kv.list()))
"""


@needs_linux
def test_input_past_the_limits_is_refused_under_a_memory_cap(engine, python, path, write):
    endless_line = write("line.jsonl.gz", gzip.compress(b"x" * 2**20) * 4096)
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (10000000000, 384), }".ljust(117)
    boastful = write("boast.npy", b"\x93NUMPY\x01\x00\x76\x00" + header.encode() + b"\n")
    assert python(CAPPED, path, endless_line, boastful).split() == [
        *("LimitError", "InputError", *["LimitError"] * 5, "VectorError", "1", "0")
    ]


def test_a_gzipped_file_under_a_plain_name_is_not_blamed_on_its_encoding(mem, write):
    with pytest.raises(ValueError, match=r"add \.gz to its name"):
        mem.import_file(write("notes.csv", gzip.compress(CSV.encode())))
