"""The part of msgspec that the catalogue and the fit rule use, in plain Python, for a computer that lacks msgspec.

It checks nothing. The tests load the same data files with the real library.
"""

from __future__ import annotations

from types import SimpleNamespace, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints


class ValidationError(Exception):
    pass


class Struct:
    def __init_subclass__(cls, **options: object) -> None:
        pass

    def __init__(self, *values: object, **named: object) -> None:
        vars(self).update(zip(type(self).__annotations__, values, strict=False), **named)


class Meta:
    def __init__(self, **constraints: object) -> None:
        pass


def field(*, name: str | None = None, default: object = None, default_factory: Any = None) -> SimpleNamespace:
    return SimpleNamespace(key=name, default=default_factory() if default_factory else default)


def convert(value: Any, model: Any) -> Any:
    """Turn the tables and lists that were read from TOML into a model's types."""
    origin, arguments = get_origin(model), get_args(model)
    if origin in (Union, UnionType):
        return convert(value, arguments[0]) if isinstance(value, dict) else value
    if origin in (list, tuple, frozenset):
        return origin(convert(item, arguments[0]) for item in value)
    if origin is dict:
        return {key: convert(item, arguments[1]) for key, item in value.items()}
    if isinstance(model, type) and issubclass(model, Struct):
        return _struct(value, model)
    return value


def _struct(table: dict[str, Any], model: type[Struct]) -> Struct:
    values = {}
    for name, kind in get_type_hints(model).items():
        declared = getattr(model, name, None)
        if not isinstance(declared, SimpleNamespace):
            declared = field(default=declared)
        key = declared.key or name
        values[name] = convert(table[key], kind) if key in table else declared.default
    return model(**values)
