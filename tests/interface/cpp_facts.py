"""The declarations of include/eaves. The headers are plain enough to be read without a compiler, whose output would
depend on its version."""

import re

from places import ROOT, code_of

SCOPE = re.compile(r"(namespace|class|struct|enum class) (\w+)(?: : (.*))?$")
NESTING = {"(": 1, "{": 1, "<": 1, ")": -1, "}": -1, ">": -1}


def split_at_commas(text):
    pieces, depth = [""], 0
    for letter in text:
        depth += NESTING.get(letter, 0)
        if letter == "," and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += letter
    return [piece.strip() for piece in pieces if piece.strip()]


def end_of_block(code, start):
    depth = 0
    for place in range(start, len(code)):
        depth += (code[place] == "{") - (code[place] == "}")
        if depth == 0:
            return place + 1
    raise ValueError(f"a block does not end: {code[start:]}")


def is_function(text):
    return bool(re.match(r"(template <.*?> )?([^=(<]|<[^=]*>)*(\(|\boperator\b)", text)) and not re.match(
        r"std::function<.*> \w+$|using ", text
    )


def statements_in(code):
    """Each with its body, if it opens a scope, and else None. Functions lose theirs."""
    text, place = "", 0
    while place < len(code):
        letter = code[place]
        end = end_of_block(code, place) if letter == "{" else place + 1
        head = text.strip()
        if letter == ";" or (letter == ":" and head in ("public", "private")):
            yield head, None
            text = ""
        elif letter == "{" and SCOPE.match(head):
            yield head, code[place + 1 : end - 1]
            text = ""
        elif letter == "{" and is_function(head) and head.count("(") == head.count(")"):
            yield head.partition(") : ")[0] + ")" * (") : " in head), None
            text = ""
        else:
            text += code[place:end]
        place = end


def facts_in(code, scope, is_public=True):
    """Fields are numbered, because programs initialise aggregates in their order."""
    position = 0
    for text, body in statements_in(code):
        if text in ("public", "private"):
            is_public = text == "public"
        elif not is_public or not text or (body is None and SCOPE.match(text)):
            continue
        elif body is not None:
            yield from facts_of_scope(text, body, scope)
        elif is_function(text) or text.startswith(("using ", "inline ")):
            yield f"{scope}: {text}"
        else:
            first, *others = split_at_commas(text)
            kind = first.partition(" = ")[0].rpartition(" ")[0]
            for field in [first, *(f"{kind} {other}" for other in others)]:
                yield f"{scope}: field {position:02}: {field}"
                position += 1


def facts_of_scope(head, body, outer):
    keyword, name, _ = SCOPE.match(head).groups()
    scope = f"{outer}::{name}".removeprefix("::")
    if keyword != "namespace":
        yield f"{outer}: {head}"
    if keyword == "enum class":
        yield from (f"{scope}: value {number:02}: {value}" for number, value in enumerate(split_at_commas(body)))
    else:
        yield from facts_in(body, scope, keyword != "class")


def cpp_facts():
    for header in sorted((ROOT / "include/eaves").glob("*.h")):
        if header.name == "c.h":
            continue
        code = code_of(header)
        yield from (f"{header.name} includes {other}" for other in re.findall(r'#include "eaves/(.*)"', code))
        declarations = " ".join(re.sub(r"(?m)^#.*|EAVES_API |\[\[nodiscard\]\] ", "", code).split())
        yield from (f"{header.name} {fact}" for fact in facts_in(declarations, ""))
