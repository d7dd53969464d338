"""Stands in for ripgrep, and prints what it would. The globs of both ways to search are matched by this code.

Its source is run by a Python in the execution world, where a regular expression that never ends can be killed. So it
imports nothing of ours. Its one argument is a request, as JSON.
"""

from __future__ import annotations

import fnmatch
import itertools
import json
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from typing import Any

MAX_ALTERNATIVES = 256
BINARY_TEST = 1 << 16  # bytes in which a NUL marks a binary file
PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")
POSIX_CLASSES = {
    "alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "word": r"\w",
    "space": r"\s", "blank": r" \t", "xdigit": "0-9a-fA-F", "punct": r"!-/:-@\[-`{-~",
}  # fmt: skip


class Glob:
    """As in .gitignore: without a slash it matches a name at any depth. `{a,b}` is either."""

    def __init__(self, pattern: str, *, pasted: bool = False) -> None:
        """In a pattern that may hold a `pasted` path, such as `app/[id]/*.ts`, brackets also stand for themselves."""
        self._alternatives = [self._compile(each, pasted) for each in self._expand(pattern)]

    def matches(self, path: str) -> bool:
        names = path.split("/")
        return any(self._fits(steps, names) for steps in self._alternatives)

    @staticmethod
    def _expand(pattern: str) -> list[str]:
        done = []
        waiting = [pattern]
        while waiting:
            text = waiting.pop()
            if braces := re.search(r"(?<!\\)\{([^{},]*,[^{}]*)\}", text):
                waiting += [text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(",")]
            else:
                done.append(text)
            if len(done) + len(waiting) > MAX_ALTERNATIVES:
                raise ValueError(f"it has more than {MAX_ALTERNATIVES} alternatives")
        return done

    @staticmethod
    def _compile(pattern: str, pasted: bool) -> list[re.Pattern[str] | None]:
        """Return one step for each name of a path, and None for any number of them."""
        names = (pattern.lstrip("/") if "/" in pattern else f"**/{pattern}").split("/")
        names += ["*"] if names[-1] == "**" else []
        return [None if name == "**" else Glob._step(name, pasted) for name in names]

    @staticmethod
    def _step(name: str, pasted: bool) -> re.Pattern[str]:
        def unescape(escape: re.Match[str]) -> str:
            return f"[{escape[1]}]" if escape[1] in "*?[" else escape[1]

        readings = [re.sub(r"\\(.)", unescape, name.replace("[^", "[!"))]
        if pasted and "[" in name:
            readings.append(name.replace("[", "[[]"))
        return re.compile("|".join(map(fnmatch.translate, readings)))

    @staticmethod
    def _fits(steps: list[re.Pattern[str] | None], names: list[str]) -> bool:
        if steps[-1] and not steps[-1].match(names[-1]):
            return False
        reached = [0]
        for step in steps:
            if step is None:
                reached = list(range(reached[0], len(names) + 1))
            elif not (reached := [at + 1 for at in reached if at < len(names) and step.match(names[at])]):
                return False
        return reached[-1] == len(names)


def as_typed(name: str) -> str:
    """Spell a name as a model types it, with composed accents and plain spaces, quotes and dashes."""
    return name if name.isascii() else unicodedata.normalize("NFKC", name).translate(PLAIN_MARKS)


class Selection:
    """Picks files by what a model wrote: one glob or several with commas between, of which `!` excludes."""

    def __init__(self, patterns: str) -> None:
        patterns = as_typed(patterns)
        parts = [part.strip() for part in re.findall(r"(?:\{[^{}]*\}|[^,])+", patterns)]
        if len(parts) < 2 or not all("*" in part for part in parts):  # the comma may be part of a name
            parts = [patterns]
        wanted = [part for part in parts if not part.startswith("!")] or ["*"]
        self._wanted = [Glob(part, pasted=True) for part in wanted]
        self._unwanted = [Glob(part[1:], pasted=True) for part in parts if part.startswith("!")]

    def matches(self, path: str) -> bool:
        path = as_typed(path)
        if any(glob.matches(path) for glob in self._unwanted):
            return False
        return any(glob.matches(path) for glob in self._wanted)


class Ignore:
    """One line of an ignore file."""

    def __init__(self, folder: str, line: str) -> None:
        self.prefix = os.path.join(folder, "")
        self.keeps = line.startswith("!")
        self.folders_only = line.endswith("/")
        self.glob = Glob(line[self.keeps :].rstrip("/"))
        # Text that each matching path holds. Looking for it is far quicker than matching.
        self.needle = max(re.split(r"[\[{].*[\]}]|[*?/\\]", line[self.keeps :]), key=len)


class Rules:
    """Holds ignore rules, the strongest last. An index of their needles keeps a path's cost apart from their number."""

    def __init__(self, rules: list[Ignore]) -> None:
        self.all = rules
        self._skipped = len(rules[0].prefix) if rules else 0
        self._by_ending: dict[str, list[int]] = {}
        for index, rule in enumerate(rules):
            self._by_ending.setdefault(rule.needle[-3:] if len(rule.needle) >= 3 else "", []).append(index)

    def ignore(self, path: str, is_folder: bool) -> bool:
        if not self.all:
            return False
        triples = [path[at : at + 3] for at in range(self._skipped, len(path) - 2)]
        likely = [index for key in self._by_ending.keys() & ["", *triples] for index in self._by_ending[key]]
        for index in sorted(likely, reverse=True):
            rule = self.all[index]
            may_match = rule.needle in path and (is_folder or not rule.folders_only)
            if may_match and rule.glob.matches(path[len(rule.prefix) :]):
                return not rule.keeps
        return False


def rules_in(folder: str, outer: Rules, in_repository: bool) -> Rules:
    """Return the rules for a folder's entries. Those from outside a repository do not reach into it."""
    rules = Rules([]) if in_repository and os.path.exists(os.path.join(folder, ".git")) else outer
    for name in (".git/info/exclude", ".gitignore"):
        if os.path.isfile(path := os.path.join(folder, name)):
            try:
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    lines = [line.rstrip("\n") if line.endswith("\\ \n") else line.rstrip() for line in file]
                rules = Rules(rules.all + [Ignore(folder, line) for line in lines if line and not line.startswith("#")])
            except (OSError, ValueError):
                continue
    return rules


def walk(in_repository: bool, with_ignored: bool) -> Iterator[str]:
    """Yield the regular files under the current folder. Links are not followed."""
    top = os.getcwd()
    rules = Rules([])
    for above in itertools.accumulate(["/", *top.split("/")[1:-1]], os.path.join):
        rules = rules_in(above, rules, in_repository)
    waiting = [(top, rules)]
    while waiting:
        folder, outer = waiting.pop()
        rules = rules_in(folder, outer, in_repository)
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or (not with_ignored and rules.ignore(entry.path, is_folder)):
                continue
            if is_folder:
                waiting.append((entry.path, rules))
            elif entry.is_file(follow_symlinks=False):
                yield entry.path[len(os.path.join(top, "")) :]


def text_lines(path: str) -> Iterator[str]:
    """Yield a file's lines without their ends, up to the first sign that it is binary."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace", newline="\n") as file:
            if "\0" in file.read(BINARY_TEST):
                return
            file.seek(0)
            for line in iter(lambda: file.readline(1 << 26), ""):
                if "\0" in line:
                    return
                yield line.removesuffix("\n").removesuffix("\r")
    except OSError:
        return


def matches_in(path: str, pattern: re.Pattern[str], multiline: bool) -> Iterator[range]:
    """Yield the numbers of the lines that each match covers."""
    if not multiline:
        for number, line in enumerate(text_lines(path), 1):
            if pattern.search(line):
                yield range(number, number + 1)
        return
    text = "".join(line + "\n" for line in text_lines(path))
    number = 1
    counted = 0
    for match in pattern.finditer(text):
        if match.start() < len(text):
            number += text.count("\n", counted, match.start())
            counted = match.start()
            yield range(number, number + match[0][:-1].count("\n") + 1)


def print_lines(path: str, pattern: re.Pattern[str], matches: Iterator[range], request: dict[str, Any]) -> None:
    matched = {number for match in itertools.islice(matches, request["count"]) for number in match}
    context = request["context"]
    shown = {near for number in matched for near in range(number - context, number + context + 1)}
    for number, line in zip(range(1, max(shown, default=0) + 1), text_lines(path)):
        if number in matched:
            match = pattern.search(line)
            start = match.start() if match else 0
            cut = max(start - request["columns"] // 8, 0)  # so that the match is printed, and no offset is needed
            place = b":%d:0:" % (len(line[cut:start].encode()) + 1)
        elif number in shown:
            cut = 0
            place = b"-0-"
        else:
            continue
        text = line[cut : cut + request["columns"]].encode()
        sys.stdout.buffer.write(b"%s\0%d%s%s\n" % (os.fsencode(path), number, place, text))


def compile_pattern(request: dict[str, Any]) -> re.Pattern[str]:
    source = re.sub(r"\[:(\w+):\]", lambda name: POSIX_CLASSES.get(name[1], name[0]), request["regex"])
    source = re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", source)
    flags = re.IGNORECASE if request["ignore_case"] else 0
    return re.compile(source, flags | re.MULTILINE | re.DOTALL if request["multiline"] else flags)


def main(request: dict[str, Any]) -> None:
    write = sys.stdout.buffer.write
    pattern = compile_pattern(request) if "regex" in request else None
    if request["print"] == "files":
        paths = walk(request["inRepository"], request["withIgnored"])
        for path in filter(Selection(request["glob"]).matches, paths):
            if pattern is None or any(matches_in(path, pattern, request["multiline"])):
                write(os.fsencode(path) + b"\0")
        return
    assert pattern
    for path in request["files"]:
        matches = matches_in(path, pattern, request["multiline"])
        if request["print"] == "lines":
            print_lines(path, pattern, matches, request)
        elif count := sum(1 for _ in matches):
            write(b"%s\0%d\n" % (os.fsencode(path), count))


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]))
    except (re.error, OverflowError, RecursionError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
