"""Turn a file of C prototypes into a table of function pointers that is filled at run time.

The file holds types, then a line `/* Functions */`, then one prototype per function. A prototype
that starts with `OPTIONAL` may be absent from a library; all others are required.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

# The entry type of the lists that `FunctionTable.source` writes.
SYMBOL_TYPE = "typedef struct { const char *name; void **slot; int required; } table_symbol;"

_DIVIDER = "/* Functions */"
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_PROTOTYPE = re.compile(r"(OPTIONAL )?(.+?[ *])(\w+) ?(\(.*\))")


@dataclass(frozen=True)
class Function:
    """One prototype."""

    name: str
    result: str
    parameters: str
    required: bool

    def declare(self, declarator: str | None = None) -> str:
        """The prototype, or the same type under another declarator."""
        return f"{self.result}{declarator or self.name}{self.parameters};"


@dataclass(frozen=True)
class FunctionTable:
    """The types and functions of one library."""

    types: str
    functions: tuple[Function, ...]

    @classmethod
    def read(cls, path: Path) -> FunctionTable:
        """Parse a declarations file."""
        types, divider, rest = path.read_text(encoding="utf-8").partition(_DIVIDER)
        if not divider:
            raise ValueError(f"{path} has no line {_DIVIDER}")
        statements = (" ".join(text.split()) for text in _COMMENT.sub("", rest).split(";"))
        return cls(_COMMENT.sub("", types), tuple(_parse(s, path) for s in statements if s))

    def prototypes(self) -> str:
        """The functions as C declares them."""
        return "\n".join(function.declare() for function in self.functions)

    def check(self, *, optional_too: bool) -> str:
        """C that compiles after the library's own headers only if they agree with this table."""
        named = (f for f in self.functions if f.required or optional_too)
        exists = (f"typedef char declares_{f.name}[sizeof &{f.name}];" for f in named)
        return "\n".join([*exists, self.prototypes()])  # A conflicting redeclaration is an error.

    def source(self, prefix: str) -> str:
        """C that sends each call through a pointer, and lists the pointers in `PREFIX_symbols`."""
        lines = ["static struct {"]
        lines += [f"    {f.declare(f'(*to_{f.name})')}" for f in self.functions]
        lines += [f"}} {prefix}_table;", f"static table_symbol {prefix}_symbols[] = {{"]
        lines += [
            f'    {{"{f.name}", (void **)&{prefix}_table.to_{f.name}, {f.required:d}}},'
            for f in self.functions
        ]
        lines += ["};", *(f"#define {f.name} {prefix}_table.to_{f.name}" for f in self.functions)]
        return "\n".join(lines)


def required_symbols(path: Path) -> list[str]:
    """The functions in a declarations file that a library must export."""
    return [function.name for function in FunctionTable.read(path).functions if function.required]


def _parse(statement: str, path: Path) -> Function:
    match = _PROTOTYPE.fullmatch(statement)
    if not match:
        raise ValueError(f"{path}: {statement!r} is not a function prototype")
    optional, result, name, parameters = match.groups()
    return Function(name, result, parameters, required=not optional)
