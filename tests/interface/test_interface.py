"""What a release has made public stays as it is."""

import gzip
import json
import re
import shutil

import pytest

from c_facts import may_grow, structs, values_of
from cpp_facts import facts_in
from places import ROOT, code_of, output_of, symbols_of
from schema_facts import SCHEMAS, schema
from snapshot import FACTS, file_of, promised

ONLY_IN_PLANS = "Expression.combiner"


@pytest.mark.parametrize("part", [pytest.param(x, marks=[pytest.mark.nvrtc] * (x == "json")) for x in FACTS])
def test_it_is_what_the_snapshot_holds(part):
    found, old = set(FACTS[part]()), promised(part)
    if gone := sorted(old - found):
        pytest.fail(
            "Programs and files rely on these, which are gone or have changed (see docs/compatibility.md). Put them "
            f"back, and add what is new beside them. Edit {file_of(part).name} by hand only where no caller can tell, "
            "as for the name of a parameter in C++.\n  " + "\n  ".join(gone),
            pytrace=False,
        )
    if new := sorted(found - old):
        pytest.fail(
            "These are new, and would have to stay for ever. If that is meant, document them, and run "
            "`.venv/bin/python tests/interface/snapshot.py`.\n  " + "\n  ".join(new),
            pytrace=False,
        )


def test_no_struct_that_may_grow_ends_in_padding():
    """A later field would lie in it, where an earlier program has left anything."""
    ends = {name: fields[-1][1] for name, fields in structs().items() if may_grow(fields)}
    padding = [
        f"sizeof({name}) - offsetof({name}, {last}) - sizeof((({name}*)0)->{last})" for name, last in ends.items()
    ]
    assert dict(zip(ends, values_of(padding), strict=True)) == dict.fromkeys(ends, 0)


def test_the_library_exports_no_name_that_the_headers_lack():
    declared = set(re.findall(r"\w+", " ".join(map(code_of, ROOT.glob("include/eaves/*.h")))))
    names = {re.sub(r"\[abi:\w+\]|\(.*|^.* for ", "", symbol) for symbol in symbols_of("libeaves.so")}
    assert "eaves::Engine::run" in names
    assert {name for name in names if not declared.issuperset(re.findall(r"\w+", name))} == set()


def test_headers_are_read_as_a_compiler_would():
    code = """struct A : B { int x = 0, y; std::function<void(int)> f; std::map<int, int> m = {1, 2};
        A(int x) : x(x) {} bool operator==(const A& a) const { return true; } void g(C c = {}); struct Hidden;
        enum class E { P, Q, }; private: int z; };"""
    assert list(facts_in(" ".join(code.split()), "n")) == [
        "n: struct A : B",
        "n::A: field 00: int x = 0",
        "n::A: field 01: int y",
        "n::A: field 02: std::function<void(int)> f",
        "n::A: field 03: std::map<int, int> m = {1, 2}",
        "n::A: A(int x)",
        "n::A: bool operator==(const A& a) const",
        "n::A: void g(C c = {})",
        "n::A: enum class E",
        "n::A::E: value 00: P",
        "n::A::E: value 01: Q",
    ]


def fields_in(value, kind, tables):
    """Those that a table, as flatc prints it, sets at any depth."""
    if isinstance(value, list):
        for item in value:
            yield from fields_in(item, kind, tables)
    elif isinstance(value, dict):
        for field, inner in tables[kind].items():
            if field in value:
                yield f"{kind}.{field}"
                yield from fields_in(value[field], value.get(f"{field}_type", inner), tables)


@pytest.mark.skipif(not shutil.which("flatc"), reason="needs flatc")
def test_some_golden_engine_sets_each_field(tmp_path):
    tables = {
        name: dict(re.match(r"(\w+):\[?(\w+)", member).groups() for member in members)
        for name, (keyword, members) in schema().items()
        if keyword != "union"
    }
    covered = set()
    for path in ROOT.glob("tests/golden/engines/*/*/engine.gz"):
        content = gzip.decompress(path.read_bytes())
        (tmp_path / "index.bin").write_bytes(content[64:][: int.from_bytes(content[24:32], "little")])
        options = "--json", "--strict-json", "--raw-binary", "--allow-non-utf8"
        output_of("flatc", *options, SCHEMAS / "engine.fbs", "--", "index.bin", cwd=tmp_path)
        covered.update(fields_in(json.loads((tmp_path / "index.json").read_text()), "Engine", tables))
    assert {f"{name}.{field}" for name, fields in tables.items() for field in fields} - covered == {ONLY_IN_PLANS}
