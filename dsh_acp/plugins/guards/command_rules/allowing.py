"""Whether rules cover a command, and which rules it is safe to offer for one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from . import programs
from .syntax import Words, parse, program_of, source, walk, words_of

if TYPE_CHECKING:
    from tree_sitter import Node

_CHAINS = ("program", "list", "pipeline")
_GROUPS = ("command", "command_name", "concatenation", "string", "redirected_statement")
_TOKENS = ("&&", "||", "|", "|&", ";", "&", '"', "raw_string", "number", "file_descriptor", ">", ">>", ">&", "&>", "<")
# The grammar is laxer than bash, so the text of these nodes is checked as well.
_SHAPES = {
    "word": r"""(\\.|[^\s\\$`'"|&;<>(){}])+|[{}]""",
    "string_content": r'(\\.|[^\\$`"])*',
    "file_redirect": r"[012]?>&[012]|([12&]?>>?|<) ?/dev/null",
}


def allows(rules: Collection[Words], text: str) -> bool:
    parts = _plain_parts(text) if rules else []
    return bool(parts) and all(_covered(rules, part) for part in parts)


def rules_to_offer(rules: Collection[Words], text: str) -> list[Words]:
    """What `rules` lack to cover a command. Nothing if any part has no safe rule."""
    wanted = [_safe_rule(part) for part in _plain_parts(text) if not _covered(rules, part)]
    return list(dict.fromkeys(wanted)) if all(wanted) else []


def _plain_parts(text: str) -> list[Words]:
    """The commands of a chain, if it has literal words only, and no redirection to a file."""
    root = parse(text)
    if root.has_error or not text.replace("\n", "").replace("\t", "").isprintable():
        return []
    data = text.encode()
    if not all(_is_plain(node, data) for node in walk(root)):
        return []
    return [words_of(node) for node in walk(root) if node.type == "command"]


def _is_plain(node: Node, data: bytes) -> bool:
    if node.type in _SHAPES:
        return re.fullmatch(_SHAPES[node.type], source(node)) is not None
    if node.type == "comment":
        return not data[node.start_byte - 1 : node.start_byte].strip() and "\\" not in source(node)
    if node.type == "concatenation" and "{" in map(source, node.children) and re.search(r",|\.\.", source(node)):
        return False  # it may be a brace expansion
    gaps = (data[left.end_byte : right.start_byte] for left, right in itertools.pairwise(node.children))
    if node.type in ("command", "redirected_statement"):
        return all(re.fullmatch(rb"([ \t]+(\\\n[ \t]*)?)?", gap) for gap in gaps)
    return node.type in (*_CHAINS, *_GROUPS, *_TOKENS) and all(re.fullmatch(rb"\s*(\s\\\n\s*)?", gap) for gap in gaps)


def _covered(rules: Collection[Words], words: Words) -> bool:
    return any(words[: len(rule)] == rule and not _smuggles(words, len(rule)) for rule in rules)


def _smuggles(words: Words, start: int) -> bool:
    """Whether an option from `start` on makes the command do more than its rule says."""
    program = program_of(words[0])
    letters = programs.SHORT_SMUGGLING.get(" ".join((program, *words[1:2]))) or programs.SHORT_SMUGGLING.get(program)
    pattern = rf"({programs.SMUGGLING})(=|$)" + (rf"|-[a-zA-Z]*[{letters}]" if letters else "")
    return any(re.match(pattern, word) for word in words[start:])


def _safe_rule(words: Words) -> Words:
    """A program and its subcommand, or nothing."""
    program = program_of(words[0])
    family = re.sub(r"(?<=[a-z])-?[\d.]+[a-z]?$", "", program)
    barred = programs.SHELLS | programs.WRAPPERS | programs.INTERPRETERS | programs.UNSAFE
    if {program, family} & barred or not re.fullmatch(r"[\w./+-]+", words[0]) or _smuggles(words, 1):
        return ()
    if family in programs.SIMPLE:
        return words[:1]
    if len(words) < 2 or not re.fullmatch(r"[A-Za-z][\w:-]*", words[1]):
        return () if family in programs.SUITES else words[:1]
    if family in programs.SUITES and words[1] in programs.RUNNERS:
        inner = _safe_rule(words[2:]) if words[2:] and not words[2].startswith("-") else ()
        return (*words[:2], *inner) if inner and family not in ("docker", "podman", "kubectl") else ()
    return () if family in programs.SUITES and words[1] in programs.OPEN_ENDED else words[:2]
