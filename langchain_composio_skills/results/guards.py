"""Puts a guard wherever a statement takes a cell as a number, a date or a truth value, where SQLite would guess.

A guard is a call of one of the worker's `readers` around the asker's own text. It sees each value that really arrives,
so it holds behind any expression, and a row that a filter has left out is never refused. It is left off where the data
shows that SQLite is right by itself. What is selected is not guarded, so values reach apps as they came.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlglot import exp

from langchain_composio_skills.results import cells
from langchain_composio_skills.results.lineage import (
    ARITHMETIC,
    FALLBACKS,
    TAKE_NUMBERS,
    Lineage,
    Origin,
    Place,
    refers_to_itself,
)
from langchain_composio_skills.results.readers import Guard
from langchain_composio_skills.results.statement import (
    Node,
    Statement,
    arguments_of,
    backquote,
    bare,
    function_of,
    span_of,
)

_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is)
_INEQUALITIES = (exp.LT, exp.LTE, exp.GT, exp.GTE)
_TIME_FUNCTIONS = ("date", "time", "datetime", "julianday", "unixepoch", "strftime")
_UNITS = ("unixepoch", "julianday", "auto")
_CURRENT: dict[type, str] = {exp.CurrentDate: "date", exp.CurrentTime: "time", exp.CurrentTimestamp: "datetime"}
_BUILD_JSON = {"json_array", "json_object", "json_group_array", "json_group_object", "json_set", "json_insert"}
_CONVERSION = re.compile(r"%[-+ #0,!]*(\*?)[0-9]*(?:\.(\*?)[0-9]*)?l*([a-zA-Z%])")
_DAY = re.compile(r"\d{4}-\d\d(-\d\d)?")
_SPELT = {"date": "2000-01-01", "time": "01:01:01"}
_NUMBERS = {"number", "boolean"}
_FILL_IN = ("printf", "format", "concat")
"""These make a text even of null."""
_PICK = ("nullif", "first_value", "last_value", "lag", "lead")
"""These give a value of their first argument."""
_KEEP_TEXT = ("trim", "ltrim", "rtrim", "lower", "upper", "substr", "substring", "cast as text")


class Guarded(NamedTuple):
    sql: str | None
    """None if the statement cannot be guarded, and so must not be run."""
    guards: list[Guard]
    needs_zone: bool = False
    merged: Sequence[int] = ()
    """The places of the selected texts that are null if a cell within them is missing."""


def guard(statement: Statement, lineage: Lineage, *, blanks_are_null: bool) -> Guarded:
    """With `blanks_are_null`, a value is null if a sheet's blank cell has gone into it."""
    try:
        if statement.tree:
            return _Guards(statement.sql, lineage).put_in(statement.tree, blanks_are_null)
    except (_Unplaced, RecursionError):
        pass
    return Guarded(None, [])


class _Guards:
    def __init__(self, source: str, lineage: Lineage) -> None:
        self._source, self._lineage, self._needs_zone = source, lineage, False
        self._changes: dict[int, list[Callable[[str], str]]] = defaultdict(list)
        self._names: dict[int, str] = {}
        self.guards: list[Guard] = []
        self._filled_in: set[int] = set()
        self._tested: set[int] = set()

    def put_in(self, tree: Node, blanks_are_null: bool) -> Guarded:
        merged = []
        if blanks_are_null:
            columns = (each for each in tree.find_all(exp.Column) if not _is_tested_for_null(each))
            tested = (each for each in columns if each.find_ancestor(exp.Predicate))
            self._tested = {id(origin) for each in tested for origin in self._lineage.origins(each)}
            outputs = enumerate(self._lineage.outputs(tree))
            merged = [at for at, (_, given) in outputs if self._require_cells(given, set(), is_merged=False)]
        for node in reversed(list(tree.walk())):  # from the inside out
            self._visit(node)
        return Guarded(self._text(tree, (0, len(self._source))), self.guards, self._needs_zone, merged)

    def _require_cells(self, given: Sequence[Origin], seen: set[int], *, is_merged: bool) -> bool:
        """Make values null if a missing cell goes into them. Gives whether a longer text can become null that way.

        What the statement tests under an alias is left as it is, since null there would change which rows pass.
        """
        found = False
        for node in (bare(each) for each in given if not isinstance(each, Place)):
            if id(node) in seen or id(node) in self._tested:
                continue
            seen.add(id(node))
            name, parts = function_of(node), _passed_on(node)
            if isinstance(node, exp.Column):
                origins = self._lineage.origins(node)
                if all(isinstance(each, Place) or id(each) in self._tested for each in origins):
                    found |= self._blank_as_null(node, at_any_depth=True) and is_merged
                else:
                    found |= self._require_cells(self._lineage.resolve(node), seen, is_merged=is_merged)
            elif name in _FILL_IN and node.find(exp.Column):
                self._filled_in.add(id(node))
                found = True
            merges = is_merged or isinstance(node, exp.DPipe) or name in (*_FILL_IN, "replace")
            found |= self._require_cells(parts, seen, is_merged=merges)
        return found

    def _visit(self, node: Node) -> None:
        if isinstance(node, ARITHMETIC):
            self._numbers(*node.iter_expressions())
        elif isinstance(node, exp.Where | exp.Having | exp.Not | exp.And | exp.Or):
            self._truths(*node.iter_expressions())
            if isinstance(node, exp.Connector) and type(node.parent) is not type(node):
                self._filter_first(node)
        elif isinstance(node, exp.Join) and node.args.get("on"):
            self._truths(node.args["on"])
        elif isinstance(node, exp.Case):
            tests = [branch.this for branch in node.args["ifs"]]
            self._equate(node.this, *tests) if node.this else self._truths(*tests)
        elif isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            self._blank_as_null(node.this)
        elif isinstance(node, exp.EQ) and "" in map(self._lineage.constant, node.iter_expressions()):
            self._keep_blanks(*node.iter_expressions())
        elif isinstance(node, _EQUALITIES):
            self._equate(node.this, node.expression)
        elif isinstance(node, exp.In):
            selected = [given for _, given in self._lineage.outputs(node.args.get("query"))]
            self._equate(node.this, *node.expressions, *(part for given in selected[:1] for part in given))
        elif isinstance(node, _INEQUALITIES):
            self._compare(node.this, node.expression)
        elif isinstance(node, exp.Between):
            self._compare(node.this, node.args["low"], node.args["high"])
        elif isinstance(node, exp.Select | exp.SetOperation):
            self._sort(node)
            self._keep_names(node)
        elif isinstance(node, exp.Order) and not isinstance(node.parent, exp.Query):
            for term in node.expressions:
                if self._needs_order(term.this):
                    self._sort_by(term.this, [term.this], self._typed(term.this))
        elif type(node) in _CURRENT:
            self._tell_time(node, _CURRENT[type(node)], [])
        elif name := function_of(node):
            self._call(node, name, arguments_of(node))

    def _call(self, node: Node, name: str, arguments: list[Node]) -> None:
        if name in _TIME_FUNCTIONS:
            self._tell_time(node, name, arguments)
        elif not arguments:
            return
        elif name == "cast as number" and function_of(bare(arguments[0])) in ("substr", "substring"):
            self._guard("leading number", arguments[0])
        elif name in TAKE_NUMBERS:
            self._numbers(*arguments)
        elif name in ("to_number", "to_date") and len(arguments) == 2:
            self._replace(node, self._read(name, *arguments))
        elif name == "nullif" and len(arguments) == 2:
            cell, other = arguments
            if self._lineage.kinds(other) == {"number"} and not self._lineage.kinds(cell) <= _NUMBERS:
                test = f"{self._read('number', cell, lenient=True)} = ({self._text(other)})"
                self._replace(node, f"CASE WHEN {test} THEN NULL ELSE {self._text(cell)} END")
        elif name == "iif":
            self._truths(arguments[0])
        elif name in ("min", "max") and (guard := self._order(*arguments)) is not None:
            while isinstance(node.parent, exp.Window | exp.Filter) and node.arg_key == "this":
                node = node.parent
            self._wrap(node, f"_cell{guard}(", ")")
        elif name in ("printf", "format") and isinstance(layout := self._lineage.constant(arguments[0]), str):
            letters = "".join("".join(found) for found in _CONVERSION.findall(layout)).replace("%", "")
            pairs = zip(letters, arguments[1:], strict=False)
            self._numbers(*(argument for letter, argument in pairs if letter in "diufeEgG"))
        elif name in FALLBACKS or (name == "count" and not isinstance(node.expressions[0], exp.Distinct)):
            for argument in arguments[:-1] or arguments:
                self._blank_as_null(argument)
        elif name in _BUILD_JSON:
            for argument in (each for each in arguments if self._lineage.kinds(each) == {"boolean"}):
                self._wrap(argument, "json(CASE ", " WHEN 1 THEN 'true' WHEN 0 THEN 'false' END)")
        if id(node) in self._filled_in:
            missing = " OR ".join(f"({self._text(each)}) IS NULL" for each in arguments if each.find(exp.Column))
            self._wrap(node, f"CASE WHEN {missing} THEN NULL ELSE ", " END ")

    def _filter_first(self, chain: exp.Connector) -> None:
        """Put the conditions that can refuse a cell last, so that one which leaves it out works on either side."""
        terms = list(chain.flatten(unnest=False))
        if all(map(span_of, terms)):
            texts = [self._text(each) for each in terms]
            strict = [f"_read{number}(" for number, (_, _, lenient, _) in enumerate(self.guards) if not lenient]
            in_order = sorted(texts, key=lambda text: any(call in text for call in strict))
            for term, text in zip(terms, in_order, strict=True) if in_order != texts else ():
                self._replace(term, text)

    # What is taken as what

    def _numbers(self, *operands: Node, lenient: bool = False) -> None:
        for operand in operands:
            if self._lineage.kinds(operand) <= _NUMBERS:
                continue
            data = None if lenient else self._straight_from_data(operand)
            changes = None if data is None else cells.respelling([cell for column in data for cell in column])
            if changes is None:
                self._guard("number", operand, lenient=lenient)
                continue
            for old, new in changes:
                self._wrap(operand, "replace(", f", char({ord(old)}), '{new}')")
            self._wrap(operand, "(nullif(", ", '') + 0)")

    def _truths(self, *operands: Node) -> None:
        for operand in operands:
            if not self._lineage.kinds(operand) <= _NUMBERS:
                self._keep_blanks(operand)
                self._guard("truth", operand)

    def _keep_blanks(self, *operands: Node) -> None:
        """Among a sheet's numbers, a blank was loaded as null."""
        for operand in operands:
            if isinstance(bare(operand), exp.Column) and self._is_from_sheet(operand):
                self._wrap(operand, "coalesce(", ", '')")

    def _compare(self, *operands: Node) -> None:
        """One side that is surely a number or a date says what the other is. Otherwise their values do."""
        if rows := _row_values(operands):
            for alike in rows:
                self._compare(*alike)
            return
        is_against_blank = len(operands) == 2 and "" in map(self._lineage.constant, operands)
        if is_against_blank or self._dates(operands, lenient=False):
            return
        if any(kinds and kinds <= _NUMBERS for kinds in map(self._lineage.kinds, operands)):
            self._numbers(*operands)
        elif self._needs_order(*operands):
            self._guard("comparison", *operands, given=operands)
        else:  # a column that is all blank today may be one of numbers tomorrow
            for operand in operands:
                if self._are_all(lambda values: all(map(cells.is_blank, values)), operand):
                    self._blank_as_null(operand)

    def _equate(self, *given: Origin) -> None:
        """Text that is no number or date at all is simply unequal to one, so only an ambiguous cell is refused.

        Two columns of one type each are left as they are: SQLite converts between them, and a join keeps its index.
        """
        for alike in _row_values(given):
            self._equate(*alike)
        operands = [each for each in given if not isinstance(each, Place | exp.Tuple)]
        fixed = [each for each in operands if not each.find(exp.Column) and not isinstance(each, exp.Null)]
        varying = [each for each in operands if each.find(exp.Column)]
        kinds = [self._lineage.kinds(each) for each in varying]
        if len(operands) < len(given) or (fixed and self._dates(operands, lenient=True)):
            return
        if any(isinstance(self._lineage.constant(each), bool) for each in fixed):
            self._truths(*varying)
        elif fixed and all(self._word(each) in ("true", "false") for each in fixed):
            self._guard("true or false", *operands)
        elif fixed and all(self._lineage.kinds(each) <= _NUMBERS for each in fixed):
            self._numbers(*varying, lenient=True)
        elif any(each & _NUMBERS for each in kinds):
            has_affinity = any(isinstance(each, exp.Column) for each in varying)
            is_mixed = any("text" in each and each & _NUMBERS for each in kinds)
            if fixed or is_mixed or not has_affinity:
                self._numbers(*operands, lenient=True)

    def _dates(self, operands: Sequence[Node], *, lenient: bool) -> bool:
        """Guard a comparison that has a date on one side, and say whether it has."""
        kinds = [self._date_kind(each) for each in operands]
        kind = next((kind for kind in ("local time", "instant", "wall clock", "day") if kind in kinds), None)
        self._needs_zone |= kind == "local time"
        pairs = list(zip(operands, kinds, strict=True))
        if kind in ("day", "instant") and all(self._is_iso(operand, own) for operand, own in pairs):
            for operand in operands if kind == "instant" else ():
                self._wrap(operand, "julianday(", ")")
            return True
        for operand, own in pairs:
            if kind and not isinstance(bare(operand), exp.Collate) and not kind == own == "day":
                self._guard(kind, operand, lenient=lenient, given=[operand])
        return kind is not None

    def _is_iso(self, operand: Node, own_kind: str | None) -> bool:
        if (text := self._lineage.constant(operand)) is not None:
            return cells.are_iso([text])
        return own_kind is not None or self._are_all(cells.are_iso, operand)

    def _date_kind(self, node: Node) -> str | None:
        """A bound with no zone is held against a cell's own clock, as it is when they are compared as text."""
        kinds = {None if isinstance(each, Place) else self._made_date(each) for each in self._lineage.origins(node)}
        return kinds.pop() if len(kinds) == 1 else None

    def _made_date(self, node: Node) -> str | None:
        if isinstance(text := self._lineage.constant(node), str):
            return _spelt_date(text)
        if isinstance(node, exp.DPipe):
            parts = map(bare, node.flatten(unnest=False))
            return _spelt_date("".join(_SPELT.get(function_of(p)) or str(self._lineage.constant(p)) for p in parts))
        if function_of(node) == "replace" and list(map(self._word, node.expressions[1:])) == [" ", "t"]:
            return self._made_date(bare(node.expressions[0]))
        name = _CURRENT.get(type(node)) or function_of(node)
        if name not in ("datetime", "strftime"):
            return "day" if name == "date" else None
        arguments, spelt = node.expressions, "wall clock"
        if name == "strftime":
            layout = str(self._lineage.constant(arguments[0])) if arguments else ""
            arguments, spelt = arguments[1:], _spelt_date(re.sub("%[mdHMSf]", "01", layout.replace("%Y", "2000"))) or ""
        if spelt != "wall clock":
            return spelt or None
        if zones := [word for word in map(self._word, arguments) if word in ("localtime", "utc")]:
            return "local time" if zones[-1] == "localtime" else "instant"
        inner = bare(arguments[0]) if arguments else None
        kind = self._made_date(inner) if inner else None
        return "wall clock" if kind == "day" else kind or "instant"

    def _order(self, *operands: Node) -> int | None:
        """Have the operands ordered by what their values prove to be. Gives the guard's number, if they need one."""
        return self._guard("order", *operands, given=operands) if self._needs_order(*operands) else None

    def _needs_order(self, *operands: Origin) -> bool:
        kinds, origins = (
            self._lineage.kinds(*operands),
            [origin for each in operands for origin in self._lineage.origins(each)],
        )
        places, made = {o for o in origins if isinstance(o, Place)}, [o for o in origins if not isinstance(o, Place)]
        if any(isinstance(each, exp.Collate | exp.Tuple) for each in made):  # the asker has said how
            return False
        if kinds == {"text"} and not made:
            return not cells.sort_as_text([value for place in places for value in self._lineage.values(place)])
        return not kinds <= _NUMBERS

    def _sort(self, query: exp.Query) -> None:
        """A term that names or counts a selected column would not do so inside a call, so it is written out."""
        if not (order := query.args.get("order")) or refers_to_itself(query):
            return
        outputs, is_compound = self._lineage.outputs(query), isinstance(query, exp.SetOperation)
        names = [name or self._typed(given[0]) for name, given in outputs]
        for term in (each.this for each in order.expressions):
            at = _position(term, names, is_compound)
            if at is None:
                if not is_compound and self._needs_order(term):
                    self._sort_by(term, [term], self._typed(term))
            elif self._needs_order(*outputs[at][1]):
                self._replace(term, backquote(names[at]) if is_compound else self._written_out(query, at))
                self._sort_by(term, outputs[at][1], names[at])
        if is_compound and any(
            id(each.this) in self._changes for each in order.expressions
        ):  # it can be ordered only by its columns as they are
            self._wrap(query, "SELECT * FROM (", "")
            self._wrap(order, ") ", "")

    def _sort_by(self, term: Node, given: list[Origin], label: str) -> None:
        if self._are_all(cells.are_numerals, *given):
            self._wrap(term, "(nullif(", ", '') + 0)")
        else:
            self._guard("order", term, lenient=True, label=label, given=given)

    def _written_out(self, query: exp.Query, position: int) -> str:
        table, name, (given, *_) = list(self._lineage.selected_by(query))[position]
        if isinstance(given, Place) or given.parent is not query:
            return ".".join(map(backquote, filter(None, [table, name])))
        return self._text(given.unalias())

    def _tell_time(self, node: Node, name: str, arguments: list[Node]) -> None:
        """Guard the time and its modifiers, with 'now' as the task's and 'localtime' and 'utc' by the user's zone."""
        layout = [self._read("layout", each) for each in arguments[: name == "strftime"]]
        time, modifiers = next(iter(arguments[len(layout) :]), None), arguments[len(layout) + 1 :]
        words = [self._word(each) for each in modifiers]
        unit = words[0] if words and words[0] in _UNITS else None
        if not time:
            first = f"_read{self._add('date', name)}('now')"
        elif not unit and self._are_all(cells.are_iso, time):
            first = self._text(time)
        else:
            kind = unit or ("date" if name in ("date", "datetime") else "time")
            first = self._read(kind, time, lenient=_is_tested_for_null(node))
        so_far = [first]
        for at, (modifier, word) in enumerate(zip(modifiers, words, strict=True)):
            if word in ("localtime", "utc"):
                self._needs_zone = True
                cell = self._text(time) if time and at == 0 else "NULL"
                so_far = [f"_{word}(julianday({', '.join(so_far)}), {cell})"]
            else:
                so_far.append(self._text(modifier) if unit and at == 0 else self._read("modifier", modifier))
        self._replace(node, f"{name}({', '.join([*layout, *so_far])})")

    def _are_all(self, test: Callable[[list[Any]], bool], *operands: Origin) -> bool:
        """Whether they come straight from the data, and all of it there passes the test."""
        data = self._straight_from_data(*operands)
        return data is not None and all(map(test, data))

    def _straight_from_data(self, *operands: Origin) -> list[list[Any]] | None:
        """The cells at each place that they come from. None if they can also be something that the statement makes."""
        origins = [origin for operand in operands for origin in self._lineage.origins(operand)]
        places = [each for each in origins if isinstance(each, Place)]
        return list(map(self._lineage.values, places)) if len(places) == len(origins) else None

    def _is_from_sheet(self, node: Node) -> bool:
        return any(map(self._lineage.is_in_sheet, self._lineage.places(node)))

    def _blank_as_null(self, node: Node, *, at_any_depth: bool = False) -> bool:
        made = [each for each in self._lineage.origins(node) if at_any_depth and not isinstance(each, Place)]
        columns = [node, *(column for each in made for column in each.find_all(exp.Column))]
        if is_from_sheet := any(map(self._is_from_sheet, columns)):
            self._wrap(node, "_filled(", ")")
        return is_from_sheet

    def _word(self, node: Node) -> str:
        return str(self._lineage.constant(node)).lower()

    # The text

    def _add(self, kind: str, label: str, *, lenient: bool = False, given: Sequence[Origin] = ()) -> int:
        made = (each for operand in given for each in self._lineage.origins(operand) if not isinstance(each, Place))
        written = [value for value in map(self._lineage.constant, made) if isinstance(value, str | int | float)]
        self.guards.append((kind, label[:100], lenient, written))
        return len(self.guards) - 1

    def _read(self, kind: str, *arguments: Node, lenient: bool = False) -> str:
        guard = self._add(kind, self._typed(arguments[0]), lenient=lenient)
        return f"_read{guard}({', '.join(map(self._text, arguments))})"

    def _guard(
        self, kind: str, *operands: Node, lenient: bool = False, label: str = "", given: Sequence[Origin] = ()
    ) -> int:
        """`given` is where to look for constants that are to be compared as the asker wrote them."""
        label = label or " or ".join(map(self._typed, [e for e in operands if e.find(exp.Column)] or operands))
        guard = self._add(kind, label, lenient=lenient, given=given)
        for operand in operands:
            self._wrap(operand, f"_read{guard}(", ")")
        return guard

    def _wrap(self, node: Node, before: str, after: str) -> None:
        self._changes[id(node.unalias())].append(lambda text: f" {before}{text}{after}")

    def _replace(self, node: Node, text: str) -> None:
        self._changes[id(node)] = [lambda _: f" {text} "]

    def _keep_names(self, query: exp.Query) -> None:
        """SQLite names a column for its text, which a guard must not change."""
        for each in query.expressions:
            if not isinstance(each, exp.Alias) and any(id(node) in self._changes for node in each.walk()):
                places = self._lineage.places(each) if isinstance(each, exp.Column) else []
                same = (place.column for place in places if place.column.lower() == each.name.lower())
                name = next(same, each.name) if isinstance(each, exp.Column) else self._typed(each)
                self._wrap(each, "", "")
                self._names[id(each)] = f" AS {backquote(name)} "

    def _typed(self, node: Origin) -> str:
        span = None if isinstance(node, Place) else span_of(node.unalias())
        return self._source[slice(*span)] if span else str(node)

    def _text(self, node: Node, span: tuple[int, int] | None = None) -> str:
        """A node's own text, with the changes to it and within it."""
        start, end = span or span_of(node) or _no_place()
        changed = [each for each in node.dfs(lambda n: n is not node and id(n) in self._changes) if each is not node]
        text = ""
        for (first, last), each in sorted(
            ((span_of(each) or _no_place(), each) for each in changed if id(each) in self._changes), key=lambda p: p[0]
        ):
            text, start = text + self._source[start:first] + self._text(each), last
        text += self._source[start:end]
        for change in self._changes.get(id(node), ()):
            text = change(text)
        return text + self._names.get(id(node), "")


class _Unplaced(Exception):
    """A cell is read in a part of the statement whose place in the text is not known."""


def _no_place() -> tuple[int, int]:
    raise _Unplaced


def _position(term: Node, names: list[str], is_compound: bool) -> int | None:
    """Which of a query's columns a term of its ORDER BY stands for."""
    if isinstance(term, exp.Literal) and term.is_int:
        return int(term.this) - 1 if 0 < int(term.this) <= len(names) else None
    is_name = isinstance(term, exp.Column) and (is_compound or not term.table)
    return next((at for at, name in enumerate(names) if is_name and name.lower() == term.name.lower()), None)


def _is_tested_for_null(node: Node) -> bool:
    return isinstance(node.parent, exp.Is) and isinstance(node.parent.expression, exp.Null)


def _row_values(operands: Sequence[Origin]) -> list[tuple[Node, ...]]:
    """Of `(a, b) > (1, 2)`, the pairs that are compared."""
    rows = [each.expressions for each in operands if isinstance(each, exp.Tuple)]
    return list(zip(*rows, strict=False)) if len(rows) == len(operands) else []


def _spelt_date(text: str) -> str | None:
    if _DAY.fullmatch(text):
        return "day"
    if cells.ISO.fullmatch(text):
        return "instant" if re.search(r"(Z|[-+]\d\d:\d\d)$", text) else "wall clock"
    return None


def _passed_on(node: Node) -> list[Node]:
    """The parts whose text goes into a value, as opposed to those that are tested or counted."""
    name = function_of(node)
    if isinstance(node, exp.Case):
        return [*(branch.args["true"] for branch in node.args["ifs"]), *filter(None, [node.args.get("default")])]
    if isinstance(node, exp.Subquery):
        return list(node.this.expressions[:1])
    if isinstance(node, exp.Window | exp.Filter):
        return [node.this]
    if isinstance(node, exp.DPipe) or name in (*_KEEP_TEXT, *_FILL_IN, *FALLBACKS, "replace"):
        return list(node.iter_expressions())
    if name in _PICK or (name in ("min", "max") and len(node.expressions) == 1):
        return node.expressions[:1]
    return node.expressions[1:] if name == "iif" else []
