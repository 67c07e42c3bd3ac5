import csv
import io
import json

import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from memadmin.backends.memory import MEMORY_CLASSES
from memadmin.backends.serialization import from_row, to_row
from memadmin.core import limits
from memadmin.core.errors import Invalid, Problem, TooLarge
from memadmin.memories.transfer import csv_files, row_fields
from memadmin.memories.transfer.formats import ImportFile
from tests.memories.transfer.test_commands import FULL, RECORD
from tests.memories.transfer.test_jsonl import PROJECT, json_values

CLEAN = "memory,user_id,tags,immutable,created_at\nLikes tea,alice,hot|green,true,2025-03-31T14:05:00Z\n"
ROW = ["Likes tea", "alice", "hot|green", "true", "2025-03-31T14:05:00Z"]


def read(text, name="", **options):
    source = ImportFile(name, lambda: io.BytesIO(text.encode()), **options)
    return list(source.read_rows())


def memories(text, date_order=""):
    return [row_fields.parse_row(PROJECT, raw, date_order=date_order).memory for _, raw in read(text)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Memory\nExported by Ann; March, 2025\n,,,,\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace("memory,user_id", " MEMORY , User ID").replace("true", "TRUE"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("true", "1.0"),
        CLEAN + CLEAN.splitlines()[0],
        f"```csv\n{CLEAN}```\n",
        "," + CLEAN.replace("\n", "\n0,", 1),
        CLEAN.replace("hot|green", '"hot, green"'),
        CLEAN.replace("hot|green", '"[""hot"", ""green""]"'),
        CLEAN.replace("hot|green", "\"['hot', 'green']\""),
        *(
            CLEAN.replace(ROW[4], spelling)
            for spelling in ("31.03.2025 14:05", "3/31/2025 2:05 PM", "31 Mar 2025 14:05", "1743429900", "45747.586806")
        ),
    ],
)
def test_a_sheet_as_people_save_it_gives_what_the_clean_one_does(text):
    [memory] = memories(text)
    assert (memory.tags, memory.immutable, memory) == (("hot", "green"), True, memories(CLEAN)[0])


@pytest.mark.parametrize("spelling", ["01/02/2025", "1.2.2025 0:00", "1-2-25"])
def test_the_order_of_day_and_month_is_named_and_never_guessed(spelling):
    text = CLEAN.replace(ROW[4], spelling)
    with pytest.raises(Invalid, match="ambiguous"):
        memories(text)
    assert [str(memories(text, order)[0].created_at.date()) for order in ("dmy", "mdy")] == ["2025-02-01", "2025-01-02"]


def test_a_date_against_the_named_order_is_a_bad_row():
    with pytest.raises(Invalid, match="does not follow"):
        memories(CLEAN.replace(ROW[4], "31/03/2025"), "mdy")


def test_the_command_says_how_to_name_the_date_order(run, app, tmp_path):
    (path := tmp_path / "a.csv").write_text(CLEAN.replace(ROW[4], "01/02/2025"))
    with pytest.raises(CommandError):
        run("import", app.path, path)
    assert "--date-order dmy" in run.stderr
    run("import", app.path, path, "--date-order", "DMY")
    assert json.loads(run("export", app.path))["created_at"] == "2025-02-01T00:00:00Z"


@pytest.mark.parametrize(("user_id", "told"), [("1.23457E+11", True), ("42.0", True), ("42", False)])
def test_an_id_that_a_spreadsheet_may_have_rewritten_is_pointed_out(run, app, tmp_path, user_id, told):
    (path := tmp_path / "a.csv").write_text(CLEAN.replace("alice", user_id))
    run("import", app.path, path, "--dry-run")
    assert ("rewrote" in run.stderr) == told


@pytest.mark.parametrize(("end", "told"), [("(1 row)", True), ("Likes jam,ali", True), ("Likes jam,bob,,,", False)])
def test_a_footer_or_a_row_that_was_cut_short_is_pointed_out(run, app, tmp_path, end, told):
    (path := tmp_path / "a.csv").write_text(CLEAN + end)
    run("import", app.path, path, "--dry-run", "--skip-bad")
    assert ("Line 3 has fewer cells" in run.stderr) == told


def test_flattened_metadata_is_put_together_again():
    [memory] = memories("memory,user_id,metadata.mood,structured_attributes.day\nLikes tea,alice,calm,3")
    assert memory.metadata == {"mood": "calm"}


def test_a_bad_row_is_named_by_the_line_on_which_it_starts():
    rows = read('Title\nmemory,metadata\n"Two\nlines",\n\nLikes tea,,and cake\nLikes jam,{oops')
    assert [(number, isinstance(row, Problem)) for number, row in rows] == [(3, False), (6, True), (7, True)]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Likes tea,alice", "no CSV header"),
        ('memory\nFine\n"Never closed\nNext', "Line 3: a cell's quotation marks"),
        ("memory,note,note\na,b,c", "Columns 2 and 3"),
    ],
)
def test_a_sheet_that_cannot_be_read_in_one_way_is_refused(text, named):
    with pytest.raises(Invalid, match=named):
        read(text)


def test_a_row_past_the_limit_is_refused_even_over_many_lines():
    with pytest.raises(TooLarge, match="Line 42"):
        read("memory\n" + "Fine\n" * 40 + f'"{"x" * 1000}\n",' * (limits.BODY_BYTES // 1000))


@given(st.text(alphabet="memory,;\t\"'\r\n[]{} =\0", max_size=30))
def test_any_text_is_read_or_refused_with_a_message(junk):
    try:
        rows = read(f"memory,tags,content\n{junk}")
    except Invalid as problem:
        assert "Line" in str(problem)  # noqa: PT017
    else:
        assert all(isinstance(row, dict | Invalid) for _, row in rows)


pieces = st.sampled_from([*"=+-@'\"\t\r\n ,;|＝", "1", "SUM(A1)", "null", "TRUE", "é", "[", "{", "01/02/2025"])
texts = st.lists(pieces, min_size=1, max_size=4).map("".join).filter(str.strip)
contents = (json_values | texts).filter(lambda value: "\\u0000" not in json.dumps(value))
times = st.integers(-(10**12), 10**13)
rows = st.fixed_dictionaries(
    {"memory": texts, "agent_id": texts},
    optional={
        **dict.fromkeys(("id", "user_id", "run_id", "app_id", "namespace", "kind", "source"), texts),
        **dict.fromkeys(("tags", "categories"), st.lists(texts, max_size=3)),
        **dict.fromkeys(("created_at", "updated_at", "expiration_date", "observed_at", "expires_at"), times),
        "metadata": st.dictionaries(texts, contents, max_size=2),
        "content": contents,
        "immutable": st.booleans(),
        "class": st.sampled_from(MEMORY_CLASSES),
        "embedding": st.lists(st.floats(-1, 1), max_size=3),
        "version": st.integers(1, 9),
    },
).filter(lambda row: all(abs(row.get(name, 0)) not in range(3 * 10**10, 10**11) for name in row_fields.TIME_FIELDS))


@given(st.lists(rows, max_size=3))
def test_no_cell_is_a_formula_and_every_field_comes_back_unchanged(rows):
    stored = [from_row(PROJECT.pk, row) for row in rows]
    text = "".join(csv_files.write(map(to_row, stored)))
    cells = [cell for row in csv.reader(io.StringIO(text, newline="")) for cell in row]
    assert [cell for cell in cells if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(tuple("=+-@"))] == []
    assert memories(text) == stored


def test_a_csv_export_imports_as_the_same_memories(run, project, other_project, tmp_path):
    (path := tmp_path / "file").write_text("\n".join(map(json.dumps, [FULL | {"memory": "=1+1\r\n"}, RECORD])))
    run("import", project.path, path)
    path.write_text(run("export", project.path, "--format", "csv"), newline="")
    run("import", other_project.path, path)
    assert run("export", other_project.path) == run("export", project.path)
