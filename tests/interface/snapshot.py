"""The public interface as lists of facts, one a line, and the command that adds new ones to the snapshots:

    .venv/bin/python tests/interface/snapshot.py

It never takes a line out. See docs/compatibility.md for what is promised.
"""

from pathlib import Path

from c_facts import c_facts
from command_facts import command_facts, json_facts
from cpp_facts import cpp_facts
from python_facts import python_facts
from schema_facts import schema_facts

FACTS = {
    "c": c_facts,
    "cpp": cpp_facts,
    "python": python_facts,
    "command": command_facts,
    "json": json_facts,
    "schema": schema_facts,
}


def file_of(part):
    return Path(__file__).with_name("snapshots") / f"{part}.txt"


def promised(part):
    return set(file_of(part).read_text().splitlines())


if __name__ == "__main__":
    for part, facts in FACTS.items():
        old = promised(part)
        new = set(facts()) - old
        file_of(part).write_text("".join(f"{line}\n" for line in sorted(old | new)))
        print(f"{part}: {len(new)} added")
