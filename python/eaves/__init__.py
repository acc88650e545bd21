"""Builds a trained network into an engine, and runs it.

engine = eaves.build("model.onnx", precision="fp16", shapes={"image": (1, 3, 224, 224)})
outputs = engine.run({"image": array})
"""

from . import _core
from ._arrays import Stream
from ._build import build, calibrate, load
from ._cancel import cancel_when
from ._core import View
from ._engine import Context, Engine
from ._explain import Advice, Comparison, ExplainedNode, ExplainedStep, Explanation, sweep
from ._info import Options, PlanInfo, StepInfo, TensorInfo
from ._operators import CudaKernel, Decomposition, Operand, OperandType, Size, register_operator, unregister_operator
from ._precision import BudgetedLayer, ErrorBudget, Scales
from ._refit import refit
from ._reports import (
    Agreement,
    Inspection,
    NodeSummary,
    Signature,
    StoredPlan,
    TensorComparison,
    TensorSummary,
    UnsupportedNode,
)
from ._sizes import Profile, SizeRange
from ._system import Library, System, survey
from ._tools import compare, convert, extract, inspect
from .errors import BadInputError, CancelledError, Error, InternalError, ResourceError, UnsupportedError, UsageError

__version__ = _core.version()

__all__ = [
    "Advice",
    "Agreement",
    "BadInputError",
    "BudgetedLayer",
    "CancelledError",
    "Comparison",
    "Context",
    "CudaKernel",
    "Decomposition",
    "Engine",
    "Error",
    "ErrorBudget",
    "ExplainedNode",
    "ExplainedStep",
    "Explanation",
    "Inspection",
    "InternalError",
    "Library",
    "NodeSummary",
    "Operand",
    "OperandType",
    "Options",
    "PlanInfo",
    "Profile",
    "ResourceError",
    "Scales",
    "Signature",
    "Size",
    "SizeRange",
    "StepInfo",
    "StoredPlan",
    "Stream",
    "System",
    "TensorComparison",
    "TensorInfo",
    "TensorSummary",
    "UnsupportedError",
    "UnsupportedNode",
    "UsageError",
    "View",
    "build",
    "calibrate",
    "cancel_when",
    "compare",
    "convert",
    "extract",
    "inspect",
    "load",
    "refit",
    "register_operator",
    "survey",
    "sweep",
    "unregister_operator",
]
