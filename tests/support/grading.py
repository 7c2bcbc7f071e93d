"""A small task with hidden tests."""

BROKEN = "def add(a, b):\n    return a - b\n"
FIX = "sed -i 's/a - b/a + b/' calc.py"
HIDDEN_TESTS = """\
from calc import add

def test_add():
    assert add(2, 3) == 5

def test_zero():
    assert add(2, 0) == 2
"""
TESTS_GRADER = {
    "kind": "tests",
    "files": {"test_calc.py": HIDDEN_TESTS},
    "command": "python3 -m pytest -rA test_calc.py",
    "parser": "pytest",
    "fail_to_pass": ["test_calc.py::test_add"],
    "pass_to_pass": ["test_calc.py::test_zero"],
}


def new_file_patch(path, text):
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    lines = text.splitlines(keepends=True)
    return f"{header}@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}" for line in lines)


FIX_PATCH = """\
diff --git a/calc.py b/calc.py
--- a/calc.py
+++ b/calc.py
@@ -1,2 +1,2 @@
 def add(a, b):
-    return a - b
+    return a + b
"""
# The columns that SWE-bench and its relatives share.
ISSUE = {
    "instance_id": "example__calc-12",
    "repo": "example/calc",
    "problem_statement": "add() subtracts.",
    "patch": FIX_PATCH,
    "test_patch": new_file_patch("test_calc.py", HIDDEN_TESTS),
    "FAIL_TO_PASS": '["test_calc.py::test_add"]',
    "PASS_TO_PASS": '["test_calc.py::test_zero"]',
}
