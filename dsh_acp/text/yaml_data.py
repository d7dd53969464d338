"""YAML as users write it."""

from __future__ import annotations

from typing import Any

import yaml

MOST_BYTES = 2**20
MOST_VALUES = 200_000  # with aliases expanded


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def from_yaml(source: bytes | str) -> Any:
    """Raises ValueError, with the line but not its text, which may hold a secret."""
    if len(source) > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES:,} bytes")
    try:
        data = yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        pasted = "\xa0".encode() in (source.encode(errors="replace") if isinstance(source, str) else source)
        hint = "and it holds no-break spaces: retype them" if pasted else None
        raise ValueError(line + ", ".join(filter(None, (error.context, error.problem, hint)))) from None
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":
            raise ValueError(f"it holds the control character U+{error.character:04X}") from None
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    pending = [data]
    for _ in range(MOST_VALUES):
        if not pending:
            return data
        value = pending.pop()
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    raise ValueError(f"it holds more than {MOST_VALUES:,} values")
