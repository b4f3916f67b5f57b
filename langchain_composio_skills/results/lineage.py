"""Traces an expression back to the data, through aliases, subqueries, WITH, JSON paths and `json_each`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sqlglot import exp

from langchain_composio_skills.results.statement import Node, arguments_of, bare, function_of
from langchain_composio_skills.results.tables import Table
from langchain_composio_skills.text import decoded

ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.BitwiseAnd, exp.BitwiseOr)
TAKE_NUMBERS = {"sum", "avg", "total", "abs", "round", "ceil", "ceiling", "floor", "trunc", "sign", "mod", "pow"} | {
    *("power", "sqrt", "exp", "ln", "log", "log2", "log10", "cast as number")
}
_GIVE_NUMBERS = (
    TAKE_NUMBERS
    | {"count", "length", "instr", "julianday", "unixepoch", "to_number", "random"}
    | {*("json_array_length", "row_number", "rank", "dense_rank")}
)
_KINDS: dict[type, str] = {bool: "boolean", int: "number", float: "number", str: "text"}
FALLBACKS = ("coalesce", "ifnull")
_EXTRACTS = ("->", "->>", "json_extract")
_STEP = re.compile(r'\.(?:"([^"]*)"|([^.\[]+))|(\[[^\]]*\])')
_JSON_COLUMNS = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path")
ELEMENT, MEMBER = 0, 1
"""Steps that are no key: into any element of an array; and as `json_each` goes, into an array or an object."""


class Place(NamedTuple):
    """A column of a table, or somewhere inside it."""

    table: str
    column: str
    path: tuple[str | int, ...] = ()

    def __str__(self) -> str:
        return self.column + "".join(f".{step}" if isinstance(step, str) else "[]" for step in self.path)

    def within(self, *steps: str | int) -> "Place":
        return self._replace(path=(*self.path, *steps))


Origin = Place | Node
"""Where a value comes from: the data, or an expression that makes it."""


class Lineage:
    def __init__(self, tables: Mapping[str, Table], parameters: Mapping[str, Any]) -> None:
        self.tables, self._parameters = {name.lower(): table for name, table in tables.items()}, parameters
        self._values: dict[Place, list[Any]] = {}
        self._kinds_at: dict[Place, set[str]] = {}
        self._outputs: dict[int, list[tuple[str, list[Origin]]]] = {}
        self._origins: dict[int, list[Origin]] = {}

    def origins(self, node: Origin) -> list[Origin]:
        if isinstance(node, Place):
            return [node]
        if id(node := bare(node)) not in self._origins:
            self._origins[id(node)] = [node]  # which is where a recursive query ends
            self._origins[id(node)] = list({_key(each): each for each in self._trace(node)}.values()) or [node]
        return self._origins[id(node)]

    def places(self, node: Origin) -> list[Place]:
        return [origin for origin in self.origins(node) if isinstance(origin, Place)]

    def constant(self, node: Node) -> Any:
        """The value of a literal or an input. None for anything else."""
        node = bare(node)
        if isinstance(node, exp.Placeholder):
            return self._parameters.get(node.name)
        if isinstance(node, exp.Literal):
            return node.this if node.is_string else int(node.this) if node.this.isdigit() else float(node.this)
        return node.this if isinstance(node, exp.Boolean) else None

    def values(self, place: Place) -> list[Any]:
        """All that the data has there, less the nulls."""
        if place not in self._values:
            if not place.path:
                found = self.tables[place.table].cells(place.column)
            else:
                holders, step = map(decoded, self.values(place._replace(path=place.path[:-1]))), place.path[-1]
                if isinstance(step, str):
                    found = [holder.get(step) for holder in holders if isinstance(holder, dict)]
                else:
                    found = [member for holder in holders for member in _members(holder, step)]
            self._values[place] = [value for value in found if value is not None]
        return self._values[place]

    def kinds(self, *operands: Origin) -> set[str]:
        """What their values can be: "number", "boolean", "text" or "other". None of these, if they are all null."""
        return {kind for operand in operands for each in self.origins(operand) for kind in self._kinds_of(each)}

    def _kinds_of(self, origin: Origin) -> set[str]:
        if isinstance(origin, Place):
            if origin not in self._kinds_at:
                self._kinds_at[origin] = _kinds_among(self.values(origin))
            return self._kinds_at[origin]
        if (value := self.constant(origin)) is not None:
            return _kinds_among([value])
        if isinstance(origin, exp.Null | exp.Placeholder):
            return set()
        is_number = isinstance(origin, (*ARITHMETIC, exp.Predicate, exp.Connector, exp.Not, exp.Escape))
        is_rowid = isinstance(origin, exp.Column) and origin.name.lower() == "rowid"
        return {"number" if is_number or is_rowid or function_of(origin) in _GIVE_NUMBERS else "other"}

    def is_in_sheet(self, place: Place) -> bool:
        return self.tables[place.table].sheet is not None

    def outputs(self, query: Node | None) -> list[tuple[str, list[Origin]]]:
        """A query's columns in order: each one's name, and what gives it, which is several things in a UNION."""
        if id(query) not in self._outputs:
            self._outputs[id(query)] = self._outputs_of(query)
        return self._outputs[id(query)]

    def _outputs_of(self, query: Node | None) -> list[tuple[str, list[Origin]]]:
        if isinstance(query, exp.Subquery):
            return self.outputs(query.this)
        if isinstance(query, exp.SetOperation):
            parts = query.dfs(prune=lambda node: not isinstance(node, exp.SetOperation))
            arms = [self.outputs(part) for part in parts if isinstance(part, exp.Select | exp.Subquery | exp.Values)]
            return [(alike[0][0], [each for _, given in alike for each in given]) for alike in zip(*arms, strict=False)]
        if isinstance(query, exp.Values):
            rows = zip(*(row.expressions for row in query.expressions), strict=False)
            return [(f"column{number}", list(cells)) for number, cells in enumerate(rows, 1)]
        return [(name, given) for _, name, given in self.selected_by(query)] if isinstance(query, exp.Select) else []

    def selected_by(self, query: exp.Query) -> Iterator[tuple[str, str, list[Origin]]]:
        """As `outputs`, each with the table that a `*` took it from."""
        for each in query.expressions:
            if isinstance(each, exp.Star) or (isinstance(each, exp.Column) and each.is_star):
                for source in _sources(query, each.text("table")):
                    joined = source.parent if source.parent and isinstance(each, exp.Star) else source
                    shared = {name.name.lower() for name in joined.args.get("using") or ()}
                    columns = (pair for pair in self._columns(source) if pair[0].lower() not in shared)
                    yield from ((source.alias_or_name, name, given) for name, given in columns)
            else:
                yield "", each.alias_or_name if isinstance(each, exp.Alias | exp.Column) else "", [each]

    def _trace(self, node: Node) -> Iterator[Origin]:
        name, parts = function_of(node), list[Origin]()
        if isinstance(node, exp.Column):
            parts = self.resolve(node)
        elif isinstance(node, exp.Subquery):
            parts = [part for _, given in self.outputs(node)[:1] for part in given]
        elif isinstance(node, exp.Case):
            parts = [*(branch.args["true"] for branch in node.args["ifs"]), *filter(None, [node.args.get("default")])]
        elif name in (*FALLBACKS, "iif", "nullif", "min", "max", "json"):
            parts = [*arguments_of(node)[{"iif": slice(1, None), "nullif": slice(1)}.get(name, slice(None))]]
        elif name in _EXTRACTS and len(node.expressions) == 2:
            inside = self.reached_by(node)
            yield from inside
            if len(inside) < len(self.origins(node.expressions[0])):
                yield node
        if name in ("->", "json"):  # these give the value as JSON text
            yield node
        for part in parts:
            yield from self.origins(part)

    def reached_by(self, call: Node) -> list[Place]:
        """The places that a JSON function's paths lead to."""
        name = function_of(call)
        if name not in (*_EXTRACTS, "json_each", "json_tree", "json_array_length", "json_type") or not call.expressions:
            return []
        holder, *paths = call.expressions
        steps = [_steps(self.constant(path)) for path in paths] or [()]
        return [place.within(*each) for place in self.places(holder) for each in steps if each is not None]

    def resolve(self, column: exp.Column) -> list[Origin]:
        """One step back: what gives the column, in the table or query that it is taken from."""
        name, query = column.name.lower(), column.parent_select
        while query:
            for source in _sources(query, column.table):
                if found := next((given for each, given in self._columns(source, column) if each.lower() == name), []):
                    return found
            aliases = (each for each in query.expressions if isinstance(each, exp.Alias) and each.alias.lower() == name)
            if not column.table and (alias := next(aliases, None)):
                return [alias]
            query = query.parent_select
        return []

    def _columns(self, source: Node, asker: Node | None = None) -> list[tuple[str, list[Origin]]]:
        """Those of one item of FROM."""
        if call := source.this if function_of(source.this) else None:
            if asker and any(node is asker for node in call.walk()):
                return []
            members: list[Origin] = [place.within(MEMBER) for place in self.reached_by(call)]
            is_known = function_of(call) == "json_each" and members
            return [(name, members if name == "value" and is_known else [source]) for name in _JSON_COLUMNS]
        definition = _definition(source) if isinstance(source, exp.Table) else source
        if definition is None:
            table = source.name.lower()
            names = self.tables[table].names if table in self.tables else ()
            return [(name, [Place(table, name)]) for name in names]
        query = definition.this if isinstance(definition, exp.CTE) else definition
        if is_recursive := refers_to_itself(query):
            query = query.this if isinstance(query, exp.SetOperation) else None
            while isinstance(query, exp.SetOperation):
                query = query.this
        unknown: list[Origin] = [source]
        found = [(name, unknown if is_recursive else given) for name, given in self.outputs(query)]
        renamed = definition.alias_column_names
        return [(name, given) for name, (_, given) in zip(renamed, found, strict=False)] if renamed else found


def refers_to_itself(query: Node) -> bool:
    name = query.parent.alias.lower() if isinstance(query.parent, exp.CTE) else None
    return bool(name) and any(table.name.lower() == name for table in query.find_all(exp.Table))


def _sources(query: Node, name: str) -> list[Node]:
    clauses = [query.args.get("from_"), *(query.args.get("joins") or ())]
    return [each.this for each in clauses if each and name.lower() in ("", each.this.alias_or_name.lower())]


def _definition(table: exp.Table) -> Node | None:
    """The part of a WITH that a table's name stands for, if any does."""
    node: Node | None = table
    while node := node and node.parent:
        for each in node.ctes if isinstance(node, exp.Query) else ():
            if each.alias.lower() == table.name.lower():
                return each
    return None


def _steps(path: Any) -> tuple[str | int, ...] | None:
    """Those of a JSON path, as SQLite spells it. None if it is computed."""
    if not isinstance(path, str):
        return None if path is None else (ELEMENT,)
    path = (
        path[1:] if path.startswith("$") else f"[{path}]" if path.isdigit() else path if path[:1] == "[" else f".{path}"
    )
    return tuple(ELEMENT if index else quoted or key for quoted, key, index in _STEP.findall(path))


def _members(holder: Any, step: int) -> Any:
    if isinstance(holder, list) or step == ELEMENT:
        return holder if isinstance(holder, list) else ()
    return holder.values() if isinstance(holder, dict) else [holder]


def _kinds_among(values: list[Any]) -> set[str]:
    kinds = {_KINDS.get(kind, "other") for kind in set(map(type, values))}
    is_loaded_as_text = kinds == {"number"} and not -(2**63) <= min(values) <= max(values) < 2**63
    return {"other"} if is_loaded_as_text else kinds


def _key(origin: Origin) -> Any:
    return origin if isinstance(origin, Place) else id(origin)
