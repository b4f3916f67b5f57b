"""The one reading of a statement, by sqlglot. Importing it takes a while, so `sql` does that at the first statement.

SQLite runs the asker's own text and never what sqlglot would write, so the tree only has to say where things are. For
that, every function is left as a name with arguments, and every operand knows its place in the text.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

from sqlglot import exp
from sqlglot.dialects.sqlite import SQLite
from sqlglot.errors import SqlglotError
from sqlglot.parsers.sqlite import SQLiteParser
from sqlglot.tokenizer_core import Token, TokenType

Node = exp.Expr

_KEYWORDS = """all and as asc between by case collate cross current current_date current_time current_timestamp desc
distinct else end escape except exists false filter first from full glob group having in inner intersect is isnull join
left like limit match natural not notnull null offset on or order outer over partition range recursive regexp right row
rows select then true union using values when where window with"""
"""Those of SQLite's SELECT. Any other word is a name, whatever it means to another database."""
_MAY_BE_NAMES = {TokenType.GLOB, TokenType.LIKE, TokenType.RLIKE, TokenType.CROSS, TokenType.INNER, TokenType.OUTER}


class Statement(NamedTuple):
    sql: str
    """With "name" respelt `name`, which SQLite never takes for a string when there is no such column."""
    tree: Node | None
    """None unless it is one SELECT. It is shared, and must not be changed."""
    names: set[str]
    """Keywords, identifiers and operators, in lower case."""
    columns: set[str]
    """The names that stand for columns, in lower case."""
    functions: set[str]
    all_columns: bool
    """Whether it may use columns that it does not name."""
    parameters: set[str]
    """The names that it takes as `:name`."""
    unbound: str
    """With NULL for each parameter, for where SQLite allows none."""
    texts: list[str]
    """Its string literals."""


@lru_cache(maxsize=256)
def parse(sql: str) -> Statement:
    quoted = (token for token in _tokens(sql) if token.token_type == TokenType.IDENTIFIER and sql[token.start] == '"')
    sql = _spliced(sql, [(token.start, token.end, backquote(token.text)) for token in quoted])
    tokens = _tokens(sql)
    bound = [(colon, name) for colon, name in pairwise(tokens) if colon.token_type == TokenType.COLON]
    for _, name in bound:
        name.token_type, name.text = TokenType.VAR, sql[name.start : name.end + 1]
    names = {token.text.lower() for token in tokens if token.token_type != TokenType.STRING}
    tree = _tree(tokens, sql)
    nodes = list(tree.walk()) if tree else []
    columns = {node.name for node in nodes if isinstance(node, exp.Column)} if tree else set(names)
    columns |= {name.name for node in nodes if isinstance(node, exp.Join) for name in node.args.get("using") or ()}
    return Statement(
        sql=sql,
        tree=tree,
        names=names,
        columns={name.lower() for name in columns},
        functions={function_of(node) for node in nodes},
        all_columns="natural" in names or any(isinstance(n, exp.Star) and not function_of(n.parent) for n in nodes),
        parameters={name.text for _, name in bound},
        unbound=_spliced(sql, [(colon.start, name.end, " NULL ") for colon, name in bound]),
        texts=[token.text for token in tokens if token.token_type == TokenType.STRING and token.text],
    )


def function_of(node: Node | None) -> str:
    """The name of the function that a node calls, or else ""."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def arguments_of(call: Node) -> list[Node]:
    return [each for given in call.expressions for each in _without_distinct(given)]


def _without_distinct(argument: Node) -> list[Node]:
    argument = argument.this if isinstance(argument, exp.Order) else argument
    return argument.expressions if isinstance(argument, exp.Distinct) else [argument]


def bare(node: Node) -> Node:
    """Without the brackets, the alias and the window around it."""
    while isinstance(node, exp.Paren | exp.Alias | exp.Window | exp.Filter | exp.Pos):
        node = node.this
    return node


def span_of(node: Node) -> tuple[int, int] | None:
    """Where an operand, or a whole expression, is in the statement."""
    span: tuple[int, int] | None = node.meta.get("span")
    return span


def backquote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _spliced(sql: str, changes: list[tuple[int, int, str]]) -> str:
    for first, last, text in reversed(changes):
        sql = sql[:first] + text + sql[last + 1 :]
    return sql


def _tokens(sql: str) -> list[Token]:
    """As many as can be read. SQLite says what is wrong with the rest."""
    tokenizer = _Tokenizer(SQLite())
    try:
        return tokenizer.tokenize(sql)
    except SqlglotError:
        return [*tokenizer.tokens, Token(TokenType.UNKNOWN, "", start=len(sql), end=len(sql))]


def _tree(tokens: list[Token], sql: str) -> Node | None:
    try:
        trees = [each for each in _Parser(dialect=SQLite()).parse(tokens, sql) if each and each.key != "semicolon"]
    except (SqlglotError, RecursionError):
        return None
    return trees[0] if len(trees) == 1 and isinstance(trees[0], exp.Query | exp.Values) else None


class _Tokenizer(SQLite.Tokenizer):
    KEYWORDS: ClassVar = {
        text: kind
        for text, kind in SQLite.Tokenizer.KEYWORDS.items()
        if text in ("->", "->>", "||", "==", "!=", "<>", "<=", ">=")
        or set(text.lower().split()) <= set(_KEYWORDS.split())
    }
    IDENTIFIER_ESCAPES: ClassVar = ['"', "`"]


def _placed(parse: Callable[..., Any]) -> Callable[..., Any]:
    def placed(self: "_Parser", *arguments: Any, **options: Any) -> Any:
        first = self._curr
        if (node := parse(self, *arguments, **options)) and self._curr is not first:
            node.meta["span"] = first.start, self._prev.end + 1
        return node

    return placed


class _Parser(SQLiteParser):
    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {"CAST": lambda self: self._parse_any_cast()}
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {"CASE": SQLiteParser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    LAMBDAS: ClassVar = {}
    ID_VAR_TOKENS: ClassVar = SQLiteParser.ID_VAR_TOKENS | _MAY_BE_NAMES
    CONCAT_OPERATORS: ClassVar = {
        **SQLiteParser.CONCAT_OPERATORS,
        TokenType.ARROW: lambda self, this, path: exp.Anonymous(this="->", expressions=[this, path]),
        TokenType.DARROW: lambda self, this, path: exp.Anonymous(this="->>", expressions=[this, path]),
    }

    _parse_atom = _placed(SQLiteParser._parse_atom)
    _parse_unary = _placed(SQLiteParser._parse_unary)
    _parse_factor_operand = _placed(SQLiteParser._parse_factor_operand)
    _parse_equality = _placed(SQLiteParser._parse_equality)
    _parse_disjunction = _placed(SQLiteParser._parse_disjunction)
    _parse_order = _placed(SQLiteParser._parse_order)
    _parse_select = _placed(SQLiteParser._parse_select)

    def _parse_any_cast(self) -> Node:
        """SQLite takes any words for a type. The tree has the function `cast as text`, or `cast as number`."""
        this, words, depth = self._parse_disjunction(), "", 0
        while self._curr and (depth or self._curr.token_type != TokenType.R_PAREN):
            depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(self._curr.token_type, 0)
            words += self._curr.text.lower()
            self._advance()
        is_text = "int" not in words and any(part in words for part in ("char", "clob", "text", "blob"))
        return exp.Anonymous(this="cast as text" if is_text else "cast as number", expressions=[this])
