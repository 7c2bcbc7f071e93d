"""Reads shell source as the simple commands that it would run. Nothing is executed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import basename

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

BASH = Language(tree_sitter_bash.language())
SHELLS = {"sh", "bash", "dash", "zsh", "ash"}
WRAPPERS = {
    *("sudo", "env", "time", "timeout", "nohup", "nice", "setsid", "stdbuf", "xargs"),
    *("exec", "command", "builtin", "busybox"),
}
WRAPPER_OPTION = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?|\{\}", re.S)
MAX_NESTING = 8


@dataclass(frozen=True, slots=True)
class Command:
    program: str  # without its folder
    arguments: tuple[str, ...] = ()  # unquoted, with known variables filled in
    reads: tuple[str, ...] = ()  # by redirection
    writes: tuple[str, ...] = ()
    stdin: str = ""  # a here-document or here-string

    @property
    def operands(self) -> list[str]:
        return [word for word in self.arguments if not word.startswith("-")]


class Shell:
    """Remembers variables, and the scripts that were written, from one source to the next."""

    def __init__(self) -> None:
        self._parser = Parser(BASH)
        self._variables: dict[str, str] = {}
        self.scripts: dict[str, str] = {}  # by file name

    def commands(self, source: str, depth: int = 0) -> Iterator[Command]:
        if depth > MAX_NESTING:
            return
        root = self._parser.parse(source.encode(errors="replace")).root_node
        pending: list[tuple[Node, list[Node]]] = [(root, [])]
        while pending:
            node, redirects = pending.pop()
            redirects = redirects + node.children_by_field_name("redirect")
            # The grammar hangs a redirection on the whole list or pipeline that it ends.
            children = node.named_children
            ends = children[-1] if node.type in ("list", "pipeline") else None
            heir = node.child_by_field_name("body") if node.type == "redirected_statement" else ends
            pending += [(child, redirects if child == heir else []) for child in reversed(children)]
            if node.type == "variable_assignment":
                self._assign(node, "name")
            elif node.type == "for_statement":
                self._assign(node, "variable")
            elif node.type == "command":
                fields = ("name", "argument")
                parts = [part for field in fields for part in node.children_by_field_name(field)]
                words = [word for part in parts for word in self._words(part)]
                yield from self._unwrap(words, self._redirections(redirects), depth)

    def _assign(self, node: Node, field: str) -> None:
        values = map(self._text, node.children_by_field_name("value"))
        self._variables[_source(node.child_by_field_name(field))] = " ".join(values)[:4096]

    def _words(self, node: Node) -> list[str]:
        inner = node.named_children[0] if node.type == "command_name" else node
        text = self._text(inner)
        return text.split() if inner.type in ("simple_expansion", "expansion") else [text]

    def _text(self, node: Node) -> str:
        source = _source(node)
        match node.type:
            case "word":
                return re.sub(r"\\(.)", r"\1", source)
            case "raw_string":
                return source[1:-1]
            case "ansi_c_string":
                return source[2:-1].replace("\\n", "\n")
            case "string":
                inner = re.sub(r"\$\{?(\w+)\}?", self._variable, source[1:-1])
                return re.sub(r'\\(["\\$`])', r"\1", inner)
            case "concatenation":
                return "".join(map(self._text, node.children))
            case "simple_expansion" | "expansion":
                return self._variables.get(source.strip("${}"), source)
        return source

    def _variable(self, match: re.Match[str]) -> str:
        return self._variables.get(match[1], match[0])

    def _redirections(self, found: list[Node]) -> Command:
        reads, writes, stdin = [], [], ""
        for each in found:
            if each.type == "heredoc_redirect":
                found += each.children_by_field_name("redirect")
                stdin = "".join(_source(n) for n in each.children if n.type == "heredoc_body")
            elif each.type == "herestring_redirect":
                stdin = self._text(each.children[-1])
            elif (target := each.child_by_field_name("destination")) and target.type != "number":
                if _source(each).startswith("<"):
                    reads.append(self._text(target))
                elif (path := self._text(target)) != "/dev/null":
                    writes.append(path)
        return Command("", (), tuple(reads), tuple(writes), stdin)

    def _unwrap(self, words: list[str], io: Command, depth: int) -> Iterator[Command]:
        """The command behind any wrappers, and then those that it starts."""
        start = 0
        while start < len(words) and (
            basename(words[start]) in WRAPPERS or (start and WRAPPER_OPTION.fullmatch(words[start]))
        ):
            start += 1
        if start == len(words) or depth > MAX_NESTING:
            return
        program, arguments = basename(words[start]), words[start + 1 :]
        command = Command(program, tuple(arguments), io.reads, io.writes, io.stdin)
        yield command
        if program in ("cat", "echo", "printf", "tee"):
            for path in command.operands if program == "tee" else io.writes:
                self.scripts[basename(path)] = io.stdin or " ".join(command.operands)
        elif program == "eval":
            yield from self.commands(" ".join(arguments), depth + 1)
        elif program in SHELLS or program in ("source", "."):
            first = next(iter(command.operands), io.stdin)
            yield from self.commands(self.scripts.pop(basename(first), first), depth + 1)
        elif program == "find" and "-exec" in arguments:
            started = arguments[arguments.index("-exec") + 1 :]
            yield from self._unwrap(started, Command(""), depth + 1)
        elif "/" in words[start] and program in self.scripts:
            yield from self.commands(self.scripts.pop(program), depth + 1)


def _source(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
