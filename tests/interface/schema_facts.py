"""The schema of an engine's lasting part. FlatBuffers knows a field by its place, and leaves a default out."""

import re

from places import ROOT, code_of

SCHEMAS = ROOT / "src/runtime/file"


def schema():
    """By table, struct or union, its keyword and the declarations of its members."""
    code = code_of(SCHEMAS / "graph.fbs") + code_of(SCHEMAS / "engine.fbs")
    return {
        name: (keyword, [member.strip() for member in re.split("[;,]", body) if member.strip()])
        for keyword, name, body in re.findall(r"(table|struct|union) (\w+) \{(.*?)\}", code, re.DOTALL)
    }


def schema_facts():
    for name, (keyword, members) in schema().items():
        yield from (f"{keyword} {name}: {place:02}: {member}" for place, member in enumerate(members))
        # Older files lack whatever is added, so it cannot be required, nor part of a struct.
        if keyword != "union":
            yield f"{keyword} {name}: needs {sum(keyword == 'struct' or 'required' in member for member in members)}"
