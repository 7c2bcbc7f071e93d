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
