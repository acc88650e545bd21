"""All that the manual names exists, and all that is public is in the manual."""

import functools
import inspect
import json
import re
import subprocess

import pytest

import eaves as package
from conftest import BINARY, ROOT
from eaves import graph
from example_files import provide
from manual import PAGES, blocks, find

SOURCE_FOLDERS = ("bench", "cmake", "examples", "include", "python", "requirements", "scripts", "src", "tests")
SOURCES = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*") if "__pycache__" not in path.parts]
SPANS = [span for page in PAGES.values() for span in page.spans]
COMMANDS = [line.partition(" #")[0] for block in blocks("sh", "console") for line, _ in block.commands()]
CODE = "\n".join([*SPANS, *COMMANDS, *(block.text for block in blocks("python", "cpp", "c"))])
DOCUMENTED = set(re.findall(r"\w+", CODE))
NOT_IN_THE_CODE = {"DCMAKE_DISABLE_PRECOMPILE_HEADERS", "INTER_LINEAR", "NvInfer", "conv1__1", "test_dft_inverse"}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-zA-Z][\w-]*", text))


@functools.cache
def text_of(*patterns):
    """Of all the files that match."""
    paths = (path for pattern in patterns for path in ROOT.glob(pattern))
    return "\n".join(path.read_text(errors="replace") for path in paths if path.is_file() and path.suffix != ".pyc")


@functools.cache
def help_of(*words):
    return subprocess.run([BINARY, *words, "--help"], capture_output=True, text=True).stdout


def verbs():
    return re.findall(r"^  (\w+) ", help_of().partition("Subcommands:")[2], re.MULTILINE)


def test_every_block_is_in_a_language_that_is_run():
    """But for one diagram."""
    tested = blocks("sh", "console", "python", "json", "cpp", "c")
    others = [block for page in PAGES.values() for block in page.blocks if block not in tested]
    assert others == [find("architecture.md", "─ lower ─")]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for link in PAGES[name].links:
        if not link.startswith("https://"):
            file, _, anchor = link.partition("#")
            target = PAGES[name].path.parent / (file or name)
            assert target.exists(), link
            assert not anchor or anchor in PAGES[target.name].anchors, link


def test_the_readme_lists_every_page():
    assert {f"docs/{name}" for name in PAGES} - set(PAGES["README.md"].links) == {"docs/README.md"}


def test_paths_exist():
    """A source may be named by the end of its path."""
    folders = "|".join(SOURCE_FOLDERS)
    paths = re.findall(rf"(?<![\w/.])((?:{folders})/[\w/.-]*\w|[a-z_/]+\.(?:h|cpp|cuh|py|fbs)\b)", CODE)
    known = [path.as_posix() for path in SOURCES]
    assert {path for path in paths if not any(full.endswith(f"/{path}") for full in known)} <= {"app.cpp"}


def test_make_has_the_targets():
    targets = re.findall(r"\bmake ([a-z-]+)", CODE)
    assert set(targets) <= set(re.findall(r"^([a-z-]+):", text_of("Makefile"), re.MULTILINE))


def test_the_wheel_has_the_name_of_this_release():
    assert set(re.findall(r"eaves-([\d.]+)-cp", CODE)) == {package.__version__}


def test_commands_and_scripts_have_the_flags_that_follow_them():
    for line in SPANS + COMMANDS:
        if verb := re.match(r"eaves (\w+)", line):
            assert verb[1] in verbs(), line
            assert flags_in(line) <= flags_in(help_of(verb[1])), line
        elif script := re.search(r"\b(bench|scripts|examples)/\S+", line):
            assert flags_in(line) - {"--help"} <= flags_in(text_of(script[0], "bench/harness.py")), line


def test_flags_that_stand_alone_exist():
    known = flags_in(text_of("bench/*.py", "scripts/*") + help_of() + "".join(map(help_of, verbs())))
    known |= {f"--{word}" for word in re.findall(r"\w+", text_of("src/cli/exec/flags.cpp"))}  # With the refused ones.
    assert flags_in(" ".join(span for span in SPANS if re.match(r"-|\S*$", span))) <= known


def test_every_command_and_flag_is_documented():
    for verb in verbs():
        assert f"eaves {verb}" in CODE
        assert flags_in(help_of(verb)) - flags_in(CODE) == set(), verb


def test_every_benchmark_and_script_is_documented():
    programs = [
        path for path in SOURCES if path.parent.name in ("bench", "examples") and "__main__" in path.read_text()
    ]
    mentioned = text_of("README.md", "docs/*.md", "Makefile")
    assert [path.name for path in programs if f"{path.parent.name}/{path.name}" not in mentioned] == []


def test_every_variable_that_is_read_is_documented():
    sources = text_of("src/**/*.cpp", "python/**/*.py")
    assert set(re.findall(r'(?:getenv|environment|environ\.get)\("(EAVES_\w+)"', sources)) - DOCUMENTED == set()


@pytest.mark.parametrize("words", ["inspect --nodes", "compare", "bench --mixed 2", "explain"])
def test_every_key_of_a_report_is_documented(eaves, words):
    """Those at the top, and those of the objects in its lists."""
    provide(eaves.folder, "model.engine")
    verb, *options = words.split()
    report = json.loads(eaves.call(verb, "model.engine", "--json", *options).stdout)
    items = [item for value in report.values() if isinstance(value, list) for item in value if isinstance(item, dict)]
    assert set(report).union(*items) - DOCUMENTED == set()


def test_every_header_can_be_reached():
    """A page names it, or another header includes it."""
    reached = text_of("docs/*.md", "include/eaves/*.h")
    assert [path.name for path in ROOT.glob("include/eaves/*.h") if f"eaves/{path.name}" not in reached] == []


def members_of(owner):
    """Its public attributes, those that its instances get included."""
    assigned = re.findall(r"self\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(owner))
    return {name for name in [*dir(owner), *assigned] if not name.startswith("_")}


def test_every_python_name_is_documented():
    """With the options of functions, and the members of the classes that do something. Records describe themselves."""
    names = set(package.__all__)
    for function in filter(inspect.isfunction, (getattr(package, name) for name in package.__all__)):
        names |= {p.name for p in inspect.signature(function).parameters.values() if p.kind == p.KEYWORD_ONLY}
    for owner in (package.Engine, package.Context, package.Scales, package.Explanation, graph.Graph):
        names |= members_of(owner)
    assert names - DOCUMENTED - {"SerializeToString"} == set()  # By that, build() takes a Graph for a ModelProto.


def test_python_names_in_the_text_exist():
    modules = {path.stem for path in ROOT.glob("python/eaves/[a-z]*")}
    owners = {
        "eaves": {*package.__all__, *modules, "h"},
        "[Ee]ngine": members_of(package.Engine) | {"native", "create_event"},  # Of eaves.tensorrt, and of C++.
        "[Cc]ontext": members_of(package.Context),
        "Scales": members_of(package.Scales),
    }
    for owner, members in owners.items():
        assert set(re.findall(rf"(?<![\w./]){owner}\.(\w+)", "\n".join(SPANS))) - members == set()


def test_other_names_in_the_text_exist():
    """Each that looks like an identifier, by its underscores or inner capitals, is a word of the project's code."""
    code = text_of("CMakeLists.txt", "Makefile", *(f"{folder}/**/*" for folder in SOURCE_FOLDERS))
    words = set(re.findall(r"\w+", code))
    words |= {path.stem for path in SOURCES} | {f"{path.name}_test" for path in ROOT.glob("tests/*")}
    names = re.findall(r"\b[A-Za-z]\w*(?:_\w|[a-z][A-Z])\w*", "\n".join(SPANS))
    assert set(names) - words - NOT_IN_THE_CODE == set()
