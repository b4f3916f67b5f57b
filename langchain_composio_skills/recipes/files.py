"""Reads and writes a recipe's file.

YAML is read so that a value is what was typed. By YAML 1.1 `no` is false, `12:30` is 750 and `007` is 7; here they are
text, which a tool's or an input's schema converts if it wants something else.
"""

import json
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.text import Json

_NOT_TEXT = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])(e[-+][0-9]+)?",
    "merge": r"<<",
}
_SQL_LINE = re.compile(
    r"""^(?P<key>[ -]*(?:sql|answer):[ ]+)
    (?P<sql>(?i:select|with)\b(?:'[^'\n]*'|"[^"\n]*"|[^'"\n])*?)
    (?:[ \t]+\#.*)?[ \t]*$""",
    re.VERBOSE | re.MULTILINE,
)
_HASHTAG = re.compile(r"[ \t]*#\w\S*")


def read(path: Path) -> Any:
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
        if path.suffix.lower() == ".json":
            return json.loads(text, object_pairs_hook=_without_doubles)
        return yaml.load(_SQL_LINE.sub(_quote_sql, re.sub(r"\r\n?", "\n", text)), _Loader)
    except OSError as error:
        raise RecipeError(f"it cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise RecipeError(f"it is not UTF-8 ({error}). Save it as UTF-8.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise RecipeError(str(error).replace(' in "<unicode string>",', " at")) from None


def write(path: Path, recipe: Json) -> None:
    if path.suffix.lower() == ".json":
        text = json.dumps(recipe, indent=2, ensure_ascii=False) + "\n"
    else:
        text = yaml.dump(recipe, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    path.write_text(text, encoding="utf-8")


def _quote_sql(line: re.Match[str]) -> str:
    """In `select 'Sent to: #' || name`, YAML would see a key and a comment. Inside SQL's quotes they are neither."""
    return line["key"] + json.dumps(line["sql"], ensure_ascii=False) if re.search(r" #|: ", line["sql"]) else line[0]


def _without_doubles(pairs: list[tuple[str, Any]]) -> Json:
    keys = [key for key, _ in pairs]
    if doubled := next((key for key in keys if keys.count(key) > 1), None):
        raise ValueError(f"the key {doubled} is given twice")
    return dict(pairs)


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$")) for tag, form in _NOT_TEXT.items()]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuses what YAML would drop in silence: a key that is given twice, and the `#eng` of `text: see #eng`."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, value in node.value:
            place = f"line {key.start_mark.line + 1}"
            if str(key.value) in seen:
                raise ValueError(f"{place}: the key {key.value} is given twice. Does a step lack its dash?")
            seen.add(str(key.value))
            is_plain_text = (
                isinstance(value, yaml.ScalarNode) and not value.style and value.tag.endswith(("str", "null"))
            )
            cut = is_plain_text and _HASHTAG.match(value.end_mark.buffer, value.end_mark.pointer)
            if cut and key.value not in ("id", "tool", "sql", "answer", "fetch", "type", "description"):
                raise ValueError(
                    f"{place}: YAML takes {cut[0].strip()} for a comment. Put the value in quotes, or a space after #."
                )
        return node


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """SQL reads best as a block, where its quotes need no escaping."""
        as_block = "\n" in text or re.match(r"(select|with)\s", text, re.IGNORECASE)
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if as_block else None)


_Dumper.add_representer(str, _Dumper.represent_text)
