"""Dataclasses that are quick to define.

@dataclass compiles each method of each class when it is imported, which adds up to much of a short run.
"""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypeVar, dataclass_transform

T = TypeVar("T", bound="Record")


class Record:
    """Compares and prints as a dataclass does. Decorate each subclass with @record."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __eq__(self, other: object) -> bool:
        names = (each.name for each in fields(self) if each.compare)
        return type(other) is type(self) and all(
            getattr(self, name) == getattr(other, name) for name in names
        )

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass_transform(field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """Makes a dataclass whose __init__ is compiled at first use. A run uses only a few of the classes."""

    def first_init(self: T, *values: Any, **named: Any) -> None:
        twin: Any = dataclass(repr=False, eq=False)(type(cls.__name__, (cls,), {"__doc__": cls.__doc__}))
        cls.__init__ = twin.__init__  # type: ignore[method-assign]
        cls.__init__(self, *values, **named)

    cls.__doc__ = cls.__doc__ or cls.__name__  # or dataclass would make one from the signature
    cls.__init__ = first_init  # type: ignore[method-assign,assignment]
    return dataclass(init=False, repr=False, eq=False)(cls)
