"""Task files as people save them."""

import gzip
import json
import tracemalloc
from collections import deque

import pyarrow as pa
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from rollout.records.errors import InvalidInput
from rollout.records.options.reading import ReadOptions
from rollout.tasks import read_tasks
from rollout.tasks.sources import hub_rows
from tests.support.grading import TESTS_GRADER

ROWS = [
    {
        "id": "7",
        "prompt": "Fix naïve.py\u2028now.",
        "files": {"a.py": "x\n"},
        "grader": TESTS_GRADER,
    },
    {
        "id": "8",
        "prompt": "Say 4.",
        "files": {"b": ""},
        "grader": {"kind": "answer", "answer": "4"},
    },
]


def jsonl(rows):
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def as_parquet(rows):
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


def with_lists_as(text):
    grader = TESTS_GRADER | {"fail_to_pass": text(TESTS_GRADER["fail_to_pass"])}
    return jsonl([ROWS[0] | {"grader": grader}, ROWS[1]])


SAVED = {
    "bom.jsonl": "\ufeff" + jsonl(ROWS[:1]) + "\ufeff" + jsonl(ROWS[1:]),
    "cr.jsonl": jsonl(ROWS).replace("\n", "\r"),
    "crlf.jsonl": jsonl(ROWS).replace("\n", "\r\n"),
    "blank-lines.jsonl": "\n" + jsonl(ROWS).replace("\n", "\n \n").rstrip(),
    "numeric-ids.jsonl": jsonl(row | {"id": int(row["id"])} for row in ROWS),
    "unknown-columns.jsonl": jsonl(row | {"idx": 3, "notes": "x", "": 1} for row in ROWS),
    "nulls.jsonl": jsonl(row | {"workdir": None} for row in ROWS),
    "json-in-a-string.jsonl": with_lists_as(json.dumps),
    "python-in-a-string.jsonl": with_lists_as(repr),
    "packed.jsonl.gz": gzip.compress(jsonl(ROWS).encode()),
    "array.json": "\ufeff\r\n" + json.dumps(ROWS, indent=2),
    "lines.JSON": jsonl(ROWS),
    "array.json.gz": gzip.compress(json.dumps(ROWS).encode()),
    "list.yaml": "\ufeff" + yaml.safe_dump(ROWS).replace("\n", "\r\n"),
    "documents.yml": yaml.safe_dump_all(ROWS) + "---\n",
    "table.parquet": as_parquet(ROWS),
}


def save(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_same_tasks_however_it_was_saved(tmp_path, name):
    assert list(read_tasks(save(tmp_path, name, SAVED[name]))) == list(read_tasks(ROWS))


def test_a_folder_gives_its_files_in_order(tmp_path):
    (tmp_path / "b").mkdir()
    save(tmp_path, "a.yaml", yaml.safe_dump(ROWS[0]))
    save(tmp_path / "b", "c.json", json.dumps(ROWS[1]))
    save(tmp_path, "README.md", "Not tasks.")
    assert list(read_tasks(tmp_path)) == list(read_tasks(ROWS))


def test_yaml_keeps_text_that_looks_like_something_else(tmp_path):
    text = "id: 1.10\nprompt: When?\nanswer: 12:30\n---\nid: 007\nprompt: Is it?\nanswer: no\n"
    tasks = read_tasks(save(tmp_path, "t.yaml", text))
    assert [(task.id, task.grader.answer) for task in tasks] == [("1.10", "12:30"), ("007", "no")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "t.jsonl",
            jsonl([*ROWS, ROWS[0]]),
            r"t.jsonl:3: the id '7' is already used at .*t.jsonl:1",
        ),
        ("t.jsonl", '\n{"prompt": "a", "grdaer": {}}', r"t.jsonl:2: 'grdaer'.*mean 'grader'"),
        ("t.jsonl", '{"Prompt": "a"}', r"t.jsonl:1: 'Prompt'.*mean 'prompt'"),
        ("t.jsonl", '{"prompt": "a", "grader": {"kind": "script", "comand": "b"}}', "comand"),
        ("t.jsonl", '{"prompt": "a"}\n{"prompt": "b}', r"t.jsonl:2: not a line of JSON"),
        ("t.jsonl", '{"prompt": "é"}'.encode("utf-16"), r"t.jsonl:1: save the file as UTF-8"),
        ("t.jsonl", '{"text": "a"}', r"t.jsonl:1: 'prompt' is missing"),
        ("t.jsonl", "3", r"t.jsonl:1: a task is an object"),
        ("t.json", '[{"prompt": "a"}, {"prompt" "b"}]', r"t.json, row 2: not JSON"),
        ("t.yaml", "- prompt: a\n- promt: b\n", r"t.yaml:2: 'promt'"),
        ("t.yaml", "prompt: [a\n", r"(?s)t.yaml: not YAML.*line 1"),
        ("t.yaml", "prompt: &a [*a]\n", r"t.yaml:1: a task may hold"),
        ("t.parquet", "not parquet", r"cannot read .*t.parquet"),
        (
            "t.jsonl.gz",
            gzip.compress(b'{"prompt": "a"}', mtime=0)[:-9],
            r"cannot read .*t.jsonl.gz",
        ),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        list(read_tasks(save(tmp_path, name, content)))


@given(st.lists(st.sampled_from("abc")))
def test_tasks_with_no_id_get_distinct_ones_that_do_not_depend_on_their_order(prompts):
    def ids(prompts):
        return {task.id for task in read_tasks({"prompt": prompt} for prompt in prompts)}

    assert len(ids(prompts)) == len(prompts)
    assert ids(prompts) == ids(sorted(prompts))


def test_memory_does_not_grow_with_the_rows():
    def peak(rows):
        tracemalloc.start()
        deque(read_tasks({"id": f"{n:0400}", "prompt": "a"} for n in range(rows)), maxlen=0)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3000) < peak(100) + 400_000  # a third of what the ids alone would take


def test_task_fields_are_set_on_every_task():
    options = ReadOptions(task_fields={"grading_hosts": ["packages.example"]})
    assert [task.grading_hosts for task in read_tasks(ROWS, options)] == [["packages.example"]] * 2


@pytest.mark.slow
def test_a_data_set_with_several_splits_asks_for_one(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for split in ("train", "test"):
        save(tmp_path, f"{split}.parquet", as_parquet([{"question": split, "answer": "1"}]))
    with pytest.raises(InvalidInput, match="choose --split from train, test"):
        list(hub_rows(str(tmp_path), ReadOptions()))
    ((_, row),) = hub_rows(str(tmp_path), ReadOptions(split="test"))
    assert row == {"question": "test", "answer": "1"}
