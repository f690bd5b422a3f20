"""A setting typed as an option, such as 2.5, [1, 2] or HalfNormal(1). Nothing is evaluated."""

import ast
import csv
import difflib
import operator
from typing import Any

import numpy as np
from numpyro import distributions as dist

from workbench import models
from workbench.api.storage.codec import is_ours, model_class, numpyro_class
from workbench.runtime import in_float64

WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "inf": np.inf}
JOINS = {ast.Add: operator.add, ast.Mult: operator.mul}
TRUNCATED = ("TruncatedNormal", "TruncatedCauchy")  # functions in NumPyro, not classes


@in_float64
def parse_setting(option: str, text: str) -> Any:
    if option in ("--formula", "--family"):
        return text
    if option == "--order":  # labels such as "none" and "no" must stay words
        return next(csv.reader([text], skipinitialspace=True))
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        reason = "it is not a number, a list, a prior such as HalfNormal(1), or a kernel"
    except (ValueError, TypeError, AssertionError) as error:
        reason = str(error).rstrip(".")
    raise ValueError(f"{option} cannot be {text!r}: {reason}.")


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=bool() | int() | float() | str() | None):
            return node.value
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.List(elts=parts):
            return [_value(part) for part in parts]
        case ast.Tuple(elts=parts):
            return tuple(_value(part) for part in parts)
        case ast.Dict(keys=keys, values=parts):
            return {_name(key): _value(part) for key, part in zip(keys, parts, strict=True)}
        case ast.Name(id=word) if word[0].islower() or word.lower() in WORDS:
            return WORDS.get(word.lower(), word)
        case ast.Name(id=name):
            return _call(name, [], {})
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name("dist"), attr=name)):
            keywords = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
            return _call(name, [_value(argument) for argument in node.args], keywords)
        case ast.BinOp(op=ast.Add() | ast.Mult()):
            left, right = _value(node.left), _value(node.right)
            if all(is_ours(part) for part in (left, right)):
                return JOINS[type(node.op)](left, right)
    raise SyntaxError


def _name(key: ast.expr | None) -> str:
    match key:
        case ast.Name(id=name) | ast.Constant(value=str() as name):
            return name
    raise ValueError("each name that is not one word needs quotes")


def _call(name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    prior = getattr(dist, name) if name in TRUNCATED else numpyro_class("distribution", name)
    if prior:
        return prior(*map(_numeric, arguments), **{k: _numeric(v) for k, v in keywords.items()})
    if part := model_class(name):
        return part(*arguments, **keywords)
    known = {n.lower(): n for n in (*dir(models), *dir(dist)) if n[0].isupper()}
    near = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f"; the nearest is {known[near[0]]}" if near else ""
    raise ValueError(f"there is no prior or kernel called {name}{hint}")


def _numeric(value: Any) -> Any:
    return value if isinstance(value, dist.Distribution) else np.asarray(value, float)[()]
