"""The command's subcommands, their flags and choices, and the keys of what --json prints."""

import json
import re
import tempfile
from pathlib import Path

import onnx

from places import BINARY, output_of

MODEL = """<ir_version: 8, opset_import: ["": 17]> g (float[N, 2] x) => (float[N, 2] y)
    <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"""
# Under these the keys are the model's own names.
KEYED_BY_NAME = {"operators", "opsets", "metadata"}


def completions(*words):
    return output_of(BINARY, "completion", "--", *words).split()


def flags_of(command):
    """Each ends in "=" if it takes a value."""
    flags = completions(command, "-")
    if command in ("exec", "completion", "help"):
        return flags
    usage = output_of(BINARY, command, "--help")
    flags += re.findall(r"^ +(-\w),", usage, re.MULTILINE)
    return [
        flag + "=" * bool(re.search(rf"^ +(-\w, *)?{flag}(, *--\S+)? [A-Z\[]", usage, re.MULTILINE)) for flag in flags
    ]


def keys_of(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys_of(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in KEYED_BY_NAME:
                yield from keys_of(item, f"{path}.{key}")


def json_facts():
    """The report of a described target does not depend on timings, so it always has the same parts."""
    with tempfile.TemporaryDirectory() as folder:
        model, engine = Path(folder, "model.onnx"), Path(folder, "model.engine")
        onnx.save(onnx.parser.parse_model(MODEL), model)
        here = "--device", "cpu", "--cache", "none"
        output_of(BINARY, "build", model, "-o", engine, "--dim", "N=1,2,3", "--effort", "0", *here)
        calls = [
            ("inspect", model, "--nodes"),
            ("inspect", engine),
            ("compare", engine, *here),
            ("bench", engine, "--mixed", "2", *here),
            ("explain", model, "--dim", "N=2", "--target", "sm_90"),
        ]
        for command, *words in calls:
            yield from keys_of(json.loads(output_of(BINARY, command, *words, "--json")), f"{command} --json prints ")


def command_facts():
    choices = {}
    for command in completions(""):
        yield command
        for flag in [] if command.startswith("-") else flags_of(command):
            yield f"{command} {flag}"
            if flag.endswith("=") and command != "exec":
                choices[flag[:-1]] = command
    for flag, command in choices.items():
        yield from (f"{flag} may be {choice}" for choice in completions(command, flag, ""))
    yield from (f"completion {shell}" for shell in completions("completion", ""))
