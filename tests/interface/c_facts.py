"""The ABI of eaves/c.h. Its layouts and numbers are the same on every 64-bit Linux."""

import re
import tempfile
from pathlib import Path

from places import ROOT, code_of, output_of, symbols_of

HEADER = ROOT / "include/eaves/c.h"


def structs():
    """By name, the type and the name of each field."""
    found = {}
    for name, body in re.findall(r"struct (\w+) \{(.*?)\}", code_of(HEADER), re.DOTALL):
        members = re.findall(r"(\w[\w *]*?) (\w+(?:, \w+)*);", body)
        found[name] = [(kind, field) for kind, fields in members for field in fields.split(", ")]
    return found


def may_grow(fields):
    return fields[0][1] == "struct_size"


def values_of(expressions):
    """What the C compiler makes of each."""
    prints = "".join(f'printf("%ld\\n", (long)({expression}));' for expression in expressions)
    with tempfile.TemporaryDirectory() as folder:
        source = f'#include <stdio.h>\n#include "{HEADER}"\nint main(void) {{ {prints} }}'
        output_of("cc", "-xc", "-", "-o", Path(folder, "values"), input=source)
        return [int(value) for value in output_of(Path(folder, "values")).split()]


def c_facts():
    code = code_of(HEADER)
    statements = (" ".join(statement.split()) for statement in re.sub(r"(?m)^#.*", "", code).split(";"))
    for statement in statements:
        if found := re.search(r"(?:EAVES_C_API |(?=typedef ))([^{]*)$", statement):
            yield re.sub(r" \w+(?=[,)])", "", found[1])  # The names of parameters are no part of it.
    yield from (f"exports {symbol}" for symbol in symbols_of("libeaves_c.so") if symbol.startswith("eaves_"))

    numbers = {name: name for name in re.findall(r"\bEAVES_(?!C_)\w+", code)}
    for name, fields in structs().items():
        numbers |= {f"{name}.{field}: {kind}, offset": f"offsetof({name}, {field})" for kind, field in fields}
        if not may_grow(fields):
            numbers[f"{name}: fields"], numbers[f"{name}: size"] = len(fields), f"sizeof({name})"
    yield from (f"{what} = {value}" for what, value in zip(numbers, values_of(numbers.values()), strict=True))
