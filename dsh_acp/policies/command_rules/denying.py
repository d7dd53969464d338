"""Finds a denied command wherever the text shows it: in a chain, a substitution, a wrapper or a nested shell."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator

from dsh_acp.errors import ToolError

from . import programs
from .syntax import Words, parse, program_of, source, unquote, walk, words_of

MAX_NESTING = 8  # shells within shells
MAX_WORDS = 500  # of one command, after a word that may be a denied program

_LAUNCHERS = programs.WRAPPERS | programs.SHELLS
_SUBCOMMANDS_THAT_LAUNCH = programs.RUNNERS | programs.OPEN_ENDED


def denied_by(rules: Collection[Words], text: str) -> Words | None:
    found = (rule for words in _commands(text, 0) for rule in rules if _matches(rule, words))
    return next(found, None) if rules else None


def _commands(text: str, depth: int) -> Iterator[Words]:
    """Each list of words that the text may run."""
    if depth > MAX_NESTING:
        raise ToolError("PERMISSION_DENIED", "The command nests too many shells to be checked. Write it plainly.")
    root = parse(text.replace("\\\n", ""))
    scripts: set[str] = set()
    printed: set[str] = set()  # text that would run if it reached a shell's stdin
    shell_reads_stdin = False
    for node in walk(root):
        if node.type == "heredoc_body":
            printed.add(source(node))
        elif node.type == "herestring_redirect":
            printed.update(map(unquote, node.named_children))
        elif node.type == "command" and (words := words_of(node)):
            if node.parent and node.parent.type == "redirected_statement":  # as in `git >log push`
                redirects = node.parent.children_by_field_name("redirect")
                words += tuple(unquote(w) for each in redirects for w in each.children_by_field_name("destination")[1:])
            starts = [index for index in range(len(words)) if index == 0 or _launches(words)]
            yield from (words[start : start + MAX_WORDS] for start in starts)
            if program_of(words[0]) in ("echo", "printf"):
                printed.add(" ".join(word for word in words[1:] if not re.match("-|%s", word)).replace("\\n", "\n"))
            shell = next((start for start in starts if program_of(words[start]) in programs.SHELLS), None)
            if shell is not None or "-S" in words[:2]:
                operands = [word for word in words[(shell or 0) + 1 :] if not word.startswith("-")]
                scripts.update([" ".join(operands)] if words[0] == "eval" else filter(_has_words, operands))
                shell_reads_stdin |= not operands or "-s" in words
    if root.has_error:  # bash may well run what the grammar cannot read
        for piece in re.split(r"[;&|()`\n]", re.sub(r"""["'\\]""", "", text)):
            words = tuple(piece.split())
            yield from (words[start : start + MAX_WORDS] for start in range(len(words)))
    for script in sorted(scripts | printed if shell_reads_stdin else scripts):
        yield from _commands(script, depth + 1)


def _has_words(text: str) -> bool:
    return re.search(r"[\s;&|`'\"\\]", text) is not None


def _launches(words: Words) -> bool:
    program = program_of(words[0])
    return program in _LAUNCHERS or (program in programs.SUITES and not _SUBCOMMANDS_THAT_LAUNCH.isdisjoint(words[1:2]))


def _matches(rule: Words, words: Words) -> bool:
    """The rule's options may come anywhere and in any order, and other options may come between its other words."""
    if program_of(words[0]) != program_of(rule[0]):
        return False
    wanted = [word for word in rule[1:] if not word.startswith("-")]
    for before, word in itertools.pairwise(words):
        if wanted and word == wanted[0]:
            del wanted[0]
        elif wanted and not word.startswith(("-", "+")) and not (before.startswith("-") and "=" not in before):
            return False  # neither an option nor its value, so this is another subcommand
    return not wanted and _options(rule) <= _options(words)


def _options(words: Words) -> set[str]:
    """`-rf` counts as `-r -f`."""
    options = [word for word in words[1:] if word.startswith("-")]
    return {each for word in options for each in ([word, word.partition("=")[0]] if word.startswith("--") else word)}
