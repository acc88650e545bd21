"""The names and signatures of the package. Annotations are left out, and what Python's own classes pass on."""

import dataclasses
import enum
import importlib
import inspect
import re
import sys
from unittest import mock

from places import output_of

MODULES = ["eaves", "eaves.graph", "eaves.onnx_backend", "eaves.tensorrt", "eaves.tensorrt.uff", "eaves.tensorflow"]
# Programs get these from eaves, so their constructors are free to change.
MADE_BY_EAVES = """Advice Agreement BackendRep BudgetedLayer Comparison Context Decomposition Engine EngineInspector
    ErrorBudget ExplainedNode ExplainedStep Explanation IBuilderConfig ICudaEngine IExecutionContext ILayer
    INetworkDefinition IOptimizationProfile ITensor ITimingCache Inspection Library NodeSummary Operand Options
    ParserError PlanInfo Scales Signature Size StepInfo StoredPlan Stream System TensorComparison TensorInfo
    TensorSummary UnsupportedNode"""
# Those that Python gives many classes, and differently in each of its versions.
IMPLIED = re.compile(
    r"__(init|new|repr|eq|hash|setattr|delattr|getattr|replace|getnewargs|annotate\w*|\w*subclass\w*)__"
)


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "eaves"


def facts_of_function(name, function):
    """What a call must give is one fact, so that it can never grow. Each thing that it may give is another."""
    parameters = [x for x in inspect.signature(function).parameters.values() if x.name not in ("self", "cls")]
    plain = [x.replace(annotation=x.empty) for x in parameters if not x.name.startswith("_")]
    yield f"{name}({', '.join(str(x) for x in plain if x.default is x.empty)})"
    for position, x in enumerate(plain):
        if x.default is not x.empty:
            yield f"{name} takes {x}" + ("" if x.kind is x.KEYWORD_ONLY else f" at position {position}")


def attributes_of(kind):
    """Those of its instances."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    constructor = vars(kind).get("__init__")
    source = inspect.getsource(constructor) if inspect.isfunction(constructor) else ""
    assigned = re.findall(r"^ +(self\..*?) = ", source, re.MULTILINE)
    return [*re.findall(r"self\.(\w+)", " ".join(assigned)), *vars(kind).get("_WITHOUT_EFFECT", ())]


def facts_of_class(name, kind):
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:] if issubclass(base, Exception))
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{key} = {int(member)}" for key, member in kind.__members__.items())
    elif kind.__module__ == "eaves._core":
        yield name + re.sub(r": [^,=)]*", "", re.search(r"\(cls.*\)", kind.__new__.__doc__)[0]).replace("cls, ", "")
        return
    elif kind.__name__ not in MADE_BY_EAVES.split() and (inspect.isfunction(kind.__init__) or hasattr(kind, "_fields")):
        yield from facts_of_function(name, kind)

    owners = [base for base in kind.__mro__ if is_ours(base)]
    for key in {key for owner in owners for key in (*vars(owner), *attributes_of(owner))}:
        member = inspect.getattr_static(kind, key, None)
        function = getattr(member, "__func__", member)
        is_method = inspect.isfunction(function) and is_ours(function)
        if key.startswith("__"):
            if is_method and not IMPLIED.fullmatch(key):
                yield f"{name}.{key}"
        elif is_method and not key.startswith("_"):
            yield from facts_of_function(f"{name}.{key}", function)
        elif not key.startswith("_") and key not in getattr(kind, "_member_map_", ()):
            yield f"{name}.{key}"


def facts_of_module(module):
    # These aliases are not in __all__, because `bool` would hide Python's.
    aliases = [key for key, value in vars(module).items() if isinstance(value, enum.Enum) or key.startswith("Dims")]
    for key in {*module.__all__, *aliases, *({"__version__"} & vars(module).keys())}:
        name, thing = f"{module.__name__}.{key}", getattr(module, key)
        yield name
        if inspect.isclass(thing) and thing.__name__ == key:
            yield from facts_of_class(name, thing)
        elif inspect.isroutine(thing) and is_ours(thing):
            yield from facts_of_function(name, thing)


def python_facts():
    """In a process of its own, where a mock stands in for TensorFlow."""
    return output_of(sys.executable, __file__).splitlines()


if __name__ == "__main__":
    for absent in ("tensorflow", "tensorflow.python", "tensorflow.python.ops"):
        sys.modules[absent] = mock.MagicMock()
    for module_name in MODULES:
        print(*facts_of_module(importlib.import_module(module_name)), sep="\n")
    print(
        *facts_of_function("a pickle calls eaves._engine._unpickle", sys.modules["eaves._engine"]._unpickle), sep="\n"
    )
