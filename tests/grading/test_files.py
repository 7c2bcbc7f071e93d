import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pydantic import TypeAdapter

from rollout.grading.files import score
from rollout.records.errors import InvalidInput
from rollout.records.output_graders import Check
from rollout.records.task import Task

TABLE = [["city", "sales"], ["Oslo", 1.5], ["Lima", 2], ["Kyiv", 3]]


def scored(match, expected, content, path="out.csv", **fields):
    check = {"path": path, "match": match, "expected": expected} | fields
    data = content.encode() if isinstance(content, str) else content
    return score(TypeAdapter(Check).validate_python(check), data)


@pytest.mark.parametrize(
    ("match", "expected", "content", "reward"),
    [
        ("text", "a\nb", "\ufeffa \r\nb\r\n", 1),
        ("text", "a\nb", "a b", 0),
        ("regex", r"^Total: \d+$", "Sums\r\nTotal: 12\r\n", 1),
        ("json", {"a": 1, "b": [2, 3]}, '{"b": [2.0, 4], "a": 1}', 2 / 3),
        ("json", {"a": 1}, '{"a": true}', 0),
        ("json", {"a": 1}, '{"a": 1, "b": 2, "c": 3}', 0.5),
        ("table", TABLE, "\ufeffsales,city,note\r\n3.0,Kyiv,x\r\n\r\n1.50,Oslo\r\n2,Lima", 1),
        ("table", TABLE, "city,sales\nOslo,1.5\nOslo,1.5\nOslo,1.5", 1 / 3),
        ("table", TABLE, "town,sales\nOslo,1.5", 0),
        ("table", TABLE, "", 0),
    ],
)
def test_a_deliverable_earns_the_share_that_is_right(match, expected, content, reward):
    assert scored(match, expected, content) == pytest.approx(reward)


def test_a_workbook_is_a_table():
    book, file = Workbook(), io.BytesIO()
    for row in [TABLE[0], *reversed(TABLE[1:])]:
        book.active.append(row)
    book.save(file)
    assert scored("table", TABLE, file.getvalue(), "out.xlsx") == 1
    assert scored("table", TABLE, file.getvalue(), "out.xlsx", ordered=True) == pytest.approx(1 / 3)


ROWS = st.lists(st.tuples(st.sampled_from(["a", 'b,"c"']), st.integers(0, 3)), max_size=5)


@given(ROWS, ROWS)
def test_a_table_scores_one_exactly_when_it_has_the_same_rows(wanted, given):
    text = io.StringIO()
    csv.writer(text).writerows([("k", "v"), *given])
    reward = scored("table", [("k", "v"), *wanted], text.getvalue())
    assert 0 <= reward <= 1
    assert (reward == 1) == (sorted(wanted) == sorted(given))


async def test_checks_are_weighted_and_a_bad_file_loses_only_its_own(graded):
    checks = [
        {"path": "a.txt", "match": "exists", "weight": 2},
        {"path": "b.json", "match": "json", "expected": 1},
        {"path": "link", "match": "exists"},
    ]
    shell = "echo x >a.txt; echo '{' >b.json; ln -s /etc/passwd link"
    grade = await graded({"grader": {"kind": "files", "checks": checks}}, shell)
    assert grade.reward == 0.5
    assert "unreadable" in grade.log


async def test_a_deliverable_that_is_never_collected_is_refused(kit):
    grader = {"kind": "files", "checks": [{"path": "/out/a.txt", "match": "exists"}]}
    with pytest.raises(InvalidInput, match="outside 'roots'"):
        await kit.check(Task(prompt="Go.", grader=grader))
    await kit.check(Task(prompt="Go.", grader=grader, roots=["/out"]))
