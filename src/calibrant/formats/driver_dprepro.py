"""dprepro templates: `{name}`, `{name = default}` and arithmetic. No Python in them is run."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from calibrant.errors import InputError
from calibrant.formats.numbers import quoted

_TOKEN = re.compile(r"\\(?P<escaped>[{}])|\{(?P<code>[^{}\n]*)\}|(?P<other>\{|^[ \t]*%)", re.M)
_LONGEST = 1000  # characters between two braces
_CONSTANTS = {"pi": math.pi, "tau": math.tau, "e": math.e}
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_MATH = "sqrt exp log log10 log2 sin cos tan asin acos atan atan2 sinh cosh tanh floor ceil"
_FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in f"{_MATH} fabs hypot pow degrees radians".split()},
    **{function.__name__: function for function in (abs, min, max, int, float)},
    "round": lambda value, digits=0: round(value, int(digits)),
}


@dataclass(frozen=True)
class _Field:
    line: int
    code: str
    assigns: str | None
    expression: ast.expr


class DpreproTemplate:
    def __init__(self, text: str, source: str) -> None:
        self._source = source
        self._parts: list[str | _Field] = []
        self.required: dict[str, int] = {}  # the names without a default, and the line of each
        self.names: set[str] = set()  # every name that a value can be given for
        end, line = 0, 1
        for token in _TOKEN.finditer(text):
            self._parts.append(text[end : token.start()])
            line += text.count("\n", end, token.start())
            end = token.end()
            if token["other"]:
                raise self._unsupported(line, text[token.start() :].partition("\n")[0])
            self._parts.append(token["escaped"] or self._field(token["code"], line))
        self._parts.append(text[end:])

    def render(self, values: Mapping[str, Any]) -> str:
        scope: dict[str, Any] = {**_CONSTANTS, **values}
        pieces = []
        for part in self._parts:
            if isinstance(part, str):
                pieces.append(part)
                continue
            try:
                # A given value overrides the template's own.
                given = part.assigns in values
                value = scope[part.assigns or ""] if given else _evaluate(part.expression, scope)
                pieces.append(value if isinstance(value, str) else f"{value:.10g}")
            except (ArithmeticError, ValueError, TypeError, KeyError) as error:
                problem = f"{quoted(part.code)} cannot be computed: {error}."
                raise InputError(problem, "", self._source, f"line {part.line}") from None
            if part.assigns:
                scope[part.assigns] = value
        return "".join(pieces)

    def _field(self, code: str, line: int) -> _Field:
        try:
            body = ast.parse(code.strip()).body if len(code) <= _LONGEST else []
        except SyntaxError, ValueError, MemoryError:
            body = []
        match body:
            case [ast.Expr(expression)]:
                assigns = None
            case [ast.Assign([ast.Name(assigns)], expression)]:
                pass
            case _:
                raise self._unsupported(line, f"{{{code}}}")
        if (used := _names(expression)) is None:
            raise self._unsupported(line, f"{{{code}}}")
        self.required |= dict.fromkeys(used - self.names - _CONSTANTS.keys(), line)
        self.names |= used | ({assigns} if assigns else set())
        return _Field(line, code, assigns, expression)

    def _unsupported(self, line: int, code: str) -> InputError:
        return InputError(
            f"{quoted(code)} is dprepro syntax that calibrant does not support.",
            "Use {name}, {name = default} or arithmetic, and \\{ for a plain brace; "
            "for loops and conditions, use a Jinja template.",
            self._source,
            f"line {line}",
        )


def _names(expression: ast.expr) -> set[str] | None:
    """The variables in an expression; None if it is more than arithmetic."""
    names, pending = set(), [expression]
    while pending:
        match pending.pop():
            case ast.Name(name):
                names.add(name)
            case ast.Constant(int() | float() | str()):
                pass
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                pending += [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                pending.append(operand)
            case ast.Call(ast.Name(function), arguments, []) if function in _FUNCTIONS:
                pending += arguments
            case _:
                return None
    return names


def _evaluate(expression: ast.expr, scope: Mapping[str, Any]) -> Any:
    def number(operand: ast.expr) -> float:
        return float(_evaluate(operand, scope))

    match expression:
        case ast.Name(name):
            return scope[name]
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](number(left), number(right))
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](number(operand))
        case ast.Call(ast.Name(function), arguments):
            return _FUNCTIONS[function](*map(number, arguments))
        case _:
            return ast.literal_eval(expression)
