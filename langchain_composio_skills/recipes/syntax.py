"""A recipe's file, read so that a value is what was typed, or else refused.

By YAML 1.1 `no` is false, `12:30` is 750 and `007` is 7, and YAML 1.2 still changes the last. Here they are text, which
a tool's or an input's schema converts if it wants something else.
"""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

import yaml

from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.text import Json

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 50

_TOO_BIG = (
    f"it is over {MAX_BYTES:,} bytes or {MAX_VALUES:,} values, counting each use of an alias. Pass data as an input."
)
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep."
_COMMENT = "line {line}: YAML takes {tag} for a comment. Put the value in quotes, or a space after #."
_NOT_TEXT = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])(e[-+][0-9]+)?",
    "merge": r"<<",
}
_TYPE_IN_BRACES = re.compile(r"(string|number|boolean|object|array)\?(?=\s*[,}])")
_KEY_OF_SQL = re.compile(r"[ -]*(sql|answer): +")
_SQL = re.compile(r"""(?i:select|with)\b(?:'[^'\n]*+'|"[^"\n]*+"|[^'"\s\0]|[ \t]++(?![#\n]|\0))*+(?=[ \t]*[#\n\0])""")
_HASHTAG = re.compile(r"[ \t]*(#[^\s#\0]+)[^\n\0]*")
_HASHTAG_AS_MEMBER = re.compile(r"\s*[\[,]" + _HASHTAG.pattern)
_ONE_WORD = ("id", "tool", "sql", "answer", "fetch", "type")
"""Keys of the format whose value cannot go on with a hashtag."""


def read(path: Path) -> Any:
    """JSON from a `.json` file, and YAML from any other. Raises `RecipeError`."""
    try:
        with path.open("rb") as file:
            if len(raw := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise ValueError(_TOO_BIG)
        text = raw.decode(json.detect_encoding(raw))
        if path.suffix.lower() == ".json":
            return _within_depth(json.loads(text, object_pairs_hook=_without_doubles))
        return _within_depth(yaml.load(re.sub(r"\r\n?", "\n", text), _Loader))
    except OSError as error:
        raise RecipeError(f"it cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise RecipeError(f"it is not UTF-8 ({error}). Save it as UTF-8.") from None
    except RecursionError:
        raise RecipeError(_TOO_DEEP) from None
    except (yaml.YAMLError, ValueError) as error:
        raise RecipeError(str(error).replace(' in "<unicode string>",', " at")) from None


def write(path: Path, recipe: Json) -> None:
    if path.suffix.lower() == ".json":
        text = json.dumps(recipe, indent=2, ensure_ascii=False) + "\n"
    else:
        text = yaml.dump(recipe, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    path.write_text(text, encoding="utf-8")


def _within_depth(value: Any) -> Any:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [member for members in holders for member in members]
    if level:
        raise ValueError(_TOO_DEEP)
    return value


def _without_doubles(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]} is given twice")
    return found


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$")) for tag, form in _NOT_TEXT.items()]
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._keys: list[Any] = []
        """Those that lead to the node in hand."""
        self._size: Counter[str] = Counter()
        self._sizes: dict[int, Counter[str]] = {}
        """What each finished node with an anchor adds to `_size`."""

    def scan_plain(self: Any) -> Any:
        """Takes whole two values at which YAML would stop: `{a: string?}` and `select 'Sent to: #' || name`."""
        if self.flow_level:
            whole = _TYPE_IN_BRACES.match(self.buffer, self.pointer)
        else:
            is_sql = _KEY_OF_SQL.fullmatch(self.buffer, self.pointer - self.column, self.pointer)
            whole = _SQL.match(self.buffer, self.pointer) if is_sql else None
            whole = whole if whole and re.search(" #|: ", whole[0]) else None
        if not whole:
            return super().scan_plain()
        start = self.get_mark()
        self.forward(len(whole[0]))
        return yaml.ScalarToken(whole[0], True, start, self.get_mark())

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts as it goes, since a few aliases can stand for more values than memory holds."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        before = self._size.copy() if event.anchor else self._size
        self._keys.append(getattr(index, "value", index))
        if len(self._keys) > MAX_DEPTH + 1:
            raise ValueError(_TOO_DEEP)
        node: Any = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            if id(node) not in self._sizes:
                raise ValueError(f"line {event.start_mark.line + 1}: the alias {event.anchor} is inside itself.")  # type: ignore[union-attr]
            self._size += self._sizes[id(node)]
        else:
            self._keep_as_typed(node)
            self._size["values"] += 1
            self._size["characters"] += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
            if event.anchor:
                self._sizes[id(node)] = self._size - before
        if self._size["values"] > MAX_VALUES or self._size["characters"] > MAX_BYTES:
            raise ValueError(_TOO_BIG)
        self._keys.pop()
        return node

    def _keep_as_typed(self, node: Any) -> None:
        """Refuses what YAML would drop in silence: a key that is given twice, and the `#eng` of `text: see #eng`."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                line = key.start_mark.line + 1
                raise ValueError(f"line {line}: the key {key.value} is given twice. Does a step lack its dash?")
            seen.add(str(key.value))
        if isinstance(node, yaml.SequenceNode) and node.flow_style:
            for mark in (node.start_mark, *(member.end_mark for member in node.value)):
                if lost := _HASHTAG_AS_MEMBER.match(self.buffer, mark.pointer):
                    raise ValueError(_COMMENT.format(line=mark.line + 1, tag=lost[1]))
        is_plain_text = isinstance(node, yaml.ScalarNode) and not node.style and node.tag.endswith(("str", "null"))
        if not (cut := is_plain_text and _HASHTAG.match(self.buffer, node.end_mark.pointer)):
            return
        is_ours = node.value and not any(key in ("arguments", "default") for key in self._keys)
        if is_ours and self._keys[-1] == "description":
            node.value += cut[0].rstrip()
        elif not (is_ours and self._keys[-1] in _ONE_WORD):
            raise ValueError(_COMMENT.format(line=node.end_mark.line + 1, tag=cut[1]))


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """SQL reads best as a block, where its quotes need no escaping."""
        as_block = "\n" in text or re.match(r"(select|with)\s", text, re.IGNORECASE)
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if as_block else None)


_Dumper.add_representer(str, _Dumper.represent_text)
