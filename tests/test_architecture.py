"""The table of docs/architecture.md, the CMake targets and the #includes say the same of which folder uses which."""

import re

import pytest

from conftest import ROOT

SOURCES = ("*.h", "*.cpp", "*.cuh")


def read_table():
    """By folder, the folders that its row names."""
    rows = re.findall(r"^\| (`(?:src|python).*?) \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M)
    return {
        folder: {f"src/{name}" for name in re.findall(r"[\w/]+", uses)}
        for folders, uses in rows
        for folder in re.findall(r"`(.+?)`", folders)
    }


def read_targets():
    """By folder, the folders whose libraries its CMake target links."""
    scripts = [*ROOT.glob("src/**/CMakeLists.txt"), ROOT / "python/CMakeLists.txt"]
    texts = {str(script.parent.relative_to(ROOT)): script.read_text() for script in scripts}
    homes = {"shared": "src/api"}
    homes |= {
        name: folder for folder, text in texts.items() for name in re.findall(r"^eaves_component\((\w+)", text, re.M)
    }

    def linked(text):
        lists = " ".join(re.findall(r"^(?:eaves_component|target_link_libraries)\(\w+\s(.*?)\)", text, re.M | re.S))
        return {homes[name] for name in re.findall(r"\beaves_(\w+)", lists)}

    return {folder: linked(text) - {folder} for folder, text in texts.items()}


TABLE = read_table()


def allowed(folder):
    """A folder may also use what those use that it names. A front sees only the headers of the public API."""
    direct = TABLE[folder]
    return direct.union(*(allowed(other) for other in direct - {"src/api"})) - {"src/api"}


def includes_in(folder):
    """Each file, with each of the project's files that it includes."""
    for file in (path for pattern in SOURCES for path in (ROOT / folder).rglob(pattern)):
        for name in re.findall(r'^\s*#\s*include ["<](.+?)[">]', file.read_text(), re.M):
            places = (start / name for start in (file.parent, ROOT / "src", ROOT / "include"))
            if header := next((place for place in places if place.is_file()), None):
                yield file.relative_to(ROOT), header.resolve().relative_to(ROOT)


def test_the_targets_are_those_of_the_table():
    assert read_targets() == TABLE


@pytest.mark.parametrize("folder", [*TABLE, "include"])
def test_a_folder_includes_only_what_it_may_use(folder):
    homes = {folder, "include", *(allowed(folder) if folder in TABLE else ())}
    found = list(includes_in(folder))
    assert found
    assert not [f"{file}: {header}" for file, header in found if not any(map(header.is_relative_to, homes))]
