"""Builder, and the call of eaves.build that a network and a configuration stand for."""

from __future__ import annotations

import itertools
from typing import Any, ClassVar

from .._build import Source, build
from .._engine import Engine
from .._precision import Scales
from .._sizes import Profile
from ..errors import BadInputError, ResourceError, UnsupportedError, UsageError
from ._calibration import IInt8Calibrator, batches_of, method_of
from ._config import IBuilderConfig, IOptimizationProfile
from ._engine import MAX_BATCH_KEY, ICudaEngine
from ._enums import BuilderFlag, DataType, NetworkDefinitionCreationFlag, TacticSource
from ._logger import ILogger, logging_to
from ._network import INetworkDefinition, ITensor
from ._strict import Object
from ._values import IHostMemory

_EFFORTS = (0, 1, 2, 2, 3, 3)
_PRECISIONS = (BuilderFlag.INT8, BuilderFlag.FP8, BuilderFlag.FP16, BuilderFlag.BF16)
"""The first of these that is permitted is taken."""


class Builder(Object):
    _WITHOUT_EFFECT: ClassVar[dict[str, tuple[Any, str]]] = {
        "min_find_iterations": (1, "the builder decides how often to time"),
        "average_find_iterations": (1, "the builder decides how often to time"),
        "debug_sync": (False, "the builder checks every kernel anyway"),
    }

    max_threads = 0
    # TensorRT 5 to 7 have these here, and no configuration.
    max_batch_size = 1
    max_workspace_size: int | None = None
    fp16_mode = int8_mode = strict_type_constraints = refittable = False
    int8_calibrator: IInt8Calibrator | None = None

    @property
    def logger(self) -> ILogger:
        return self._logger

    @property
    def platform_has_fast_fp16(self) -> bool:
        """Every precision may be asked for: a layer stays wider where the device has no faster kernel for it."""
        return True

    platform_has_fast_int8 = platform_has_tf32 = platform_has_fast_fp16

    @property
    def num_DLA_cores(self) -> int:
        return 0

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(self._logger, int(flags))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile(self._logger)

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> IHostMemory:
        return IHostMemory(_Build(self, network, config, is_old=False).run().serialize())

    def build_engine_with_config(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine:
        return ICudaEngine(_Build(self, network, config, is_old=False).run(), self._logger)

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine:
        return ICudaEngine(_Build(self, network, config, is_old=True).run(), self._logger)

    def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine:
        return self.build_engine(network, self.create_builder_config())


class _Build:
    """`is_old` says that the call is one that TensorRT 10 no longer has, so the script expects what its day did."""

    def __init__(self, builder: Builder, network: INetworkDefinition, config: IBuilderConfig, *, is_old: bool) -> None:
        if network._source is None:
            raise BadInputError(f"the network cannot be built, because {network._failure}")
        self.source: Source = network._source
        self.builder, self.network, self.config, self.is_old = builder, network, config, is_old
        is_explicit = network.get_flag(NetworkDefinitionCreationFlag.EXPLICIT_BATCH) or bool(config._profiles)
        is_implicit = network._is_uff or (is_old and not is_explicit)
        self.max_batch = int(builder.max_batch_size) if is_implicit else None
        if not is_implicit and builder.max_batch_size != 1:
            builder._warn("max_batch_size has no effect: this network's batch is explicit, so a profile sets it")

    def run(self) -> Engine:
        builder, network, config = self.builder, self.network, self.config
        if not network._outputs:
            raise UsageError("the network has no outputs; mark one with mark_output")
        profiles = [self.profile_of(profile) for profile in config._profiles] or [self.profile_of(None)]
        workspace = builder.max_workspace_size if config.max_workspace_size is None else config.max_workspace_size
        is_uncached = config._flags & {BuilderFlag.DISABLE_TIMING_CACHE, BuilderFlag.DISABLE_COMPILATION_CACHE}
        libraries = 1 << TacticSource.CUBLAS | 1 << TacticSource.CUBLAS_LT | 1 << TacticSource.CUDNN
        options: dict[str, Any] = {
            "precision": self.precision(),
            "profiles": profiles,
            "outputs": [] if network._outputs == network._own_outputs else [y.name for y in network._outputs],
            "io_types": self.io_types(),
            "channels_first": network._channels_first,
            "layer_precisions": {x.name: chosen for x in network._layers if (chosen := x._chosen_precision())},
            "effort": _EFFORTS[min(max(config.builder_optimization_level, 0), 5)],
            "workspace": None if workspace is None else int(workspace),
            "own_kernels": not config._tactic_sources & libraries,
            "cache": "none" if is_uncached else None,
            "threads": builder.max_threads,
            "metadata": {} if self.max_batch is None else {MAX_BATCH_KEY: str(self.max_batch)},
        }
        calibrator = config.int8_calibrator or builder.int8_calibrator
        if options["precision"] in ("int8", "fp8"):
            options |= self.scales(calibrator, options["io_types"])
        elif calibrator is not None:
            builder._warn("int8_calibrator has no effect without BuilderFlag.INT8")

        with logging_to(builder._logger):
            engine = build(self.reshaped_source(), **options)
        if calibrator is not None and "calibrate" in options and engine.scales is not None:
            calibrator.write_calibration_cache(memoryview(engine.scales.serialize("tensorrt")))
        self.check_batches(engine)
        return engine

    def precision(self) -> str:
        modes = {BuilderFlag.FP16: self.builder.fp16_mode, BuilderFlag.INT8: self.builder.int8_mode}
        permitted = [flag for flag in _PRECISIONS if self.config.get_flag(flag) or modes.get(flag)]
        if permitted and self.network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED):
            raise UsageError(f"a strongly typed network keeps the model's types, so it excludes {permitted[0]}")
        return permitted[0].name.lower() if permitted else "auto" if self.config.get_flag(BuilderFlag.TF32) else "fp32"

    def profile_of(self, profile: IOptimizationProfile | None) -> Profile:
        given = {} if profile is None else profile._shapes
        shapes: dict[str, Any] = dict(given)
        for tensor in self.network._inputs:
            shape = tensor._shape
            if self.max_batch is not None and shape:
                shapes[tensor.name] = [(batch, *shape[1:]) for batch in (1, self.max_batch, self.max_batch)]
                shape = shape[1:]
            elif tensor.name in given:
                continue
            elif shape != tensor._own_shape:
                shapes[tensor.name] = [shape] * 3
            if -1 in shape or not tensor._has_rank:
                raise UsageError(
                    f"input {tensor.name!r} has free sizes, {tensor.shape}; give their range with profile.set_shape "
                    "and config.add_optimization_profile"
                )
        return Profile(shapes=shapes)

    def reshaped_source(self) -> Source:
        """A script may overrule sizes that an ONNX file fixes: by setting an input's shape, or by an implicit batch."""

        def overruled_axes(tensor: ITensor) -> list[int]:
            shape = tensor._shape if self.max_batch is None else (-1, *tensor._shape[1:])
            pairs = enumerate(itertools.zip_longest(tensor._own_shape, shape))
            axes = [axis for axis, (own, given) in pairs if own not in (None, -1, given)]
            return axes[1:] if self.max_batch == 1 and tensor._own_shape[:1] == (1,) else axes

        overruled = {tensor.name: axes for tensor in self.network._inputs if (axes := overruled_axes(tensor))}
        if self.network._is_uff or not overruled:
            return self.source
        try:
            from .._onnx_files import read_model
        except ImportError:
            raise ResourceError("changing a size that the model fixes needs the package onnx; install it") from None
        model = read_model(self.source)
        for declared in model.graph.input:
            for axis in overruled.get(declared.name, []):
                declared.type.tensor_type.shape.dim[axis].Clear()
                if axis == 0 and self.max_batch is not None:
                    declared.type.tensor_type.shape.dim[axis].dim_param = "batch"
        model.graph.ClearField("value_info")
        for declared in model.graph.output:
            declared.type.tensor_type.ClearField("shape")
        return model

    def io_types(self) -> dict[str, str]:
        types = {}
        for tensor in (*self.network._inputs, *self.network._outputs):
            if tensor.dtype == DataType.INT8 != tensor._first_dtype:
                raise UnsupportedError(
                    f"{tensor.name!r} cannot be stored as INT8, whose scale the caller would have to know; choose "
                    "HALF, or export the model with int8 inputs and outputs"
                )
            if tensor.dtype != tensor._first_dtype:
                types[tensor.name] = tensor.dtype.native
            elif self.is_old and tensor.dtype == DataType.INT64:
                self.builder._warn(f"{tensor.name!r} is int64 in the model, and int32 in its binding, as in TensorRT 8")
                types[tensor.name] = "int32"
        return types

    def scales(self, calibrator: IInt8Calibrator | None, io_types: dict[str, str]) -> dict[str, Any]:
        """The options that give the build its scales. A model that is quantised already needs none."""
        ranges = {name: x.dynamic_range for name, x in self.network._tensors.items() if x.dynamic_range is not None}
        if calibrator is None:
            return {"scales": Scales.from_ranges(ranges)} if ranges else {}
        if ranges:
            raise UnsupportedError(
                "dynamic_range beside a calibrator is not supported: drop one, or edit what eaves.calibrate returns"
            )
        if cache := calibrator.read_calibration_cache():
            return {"scales": Scales.parse(bytes(cache))}
        profile = self.config._calibration_profile or next(iter(self.config._profiles), None)
        shapes: Any = self.profile_of(profile).shapes
        inputs = {}
        for tensor in self.network._inputs:
            shape = shapes[tensor.name][1] if tensor.name in shapes else tensor._shape
            if self.max_batch is not None:
                shape = (calibrator.get_batch_size(), *shape[1:])
            inputs[tensor.name] = (io_types.get(tensor.name, tensor.dtype.native), shape)
        return {"calibrate": batches_of(calibrator, inputs), "calibration": method_of(calibrator)}

    def check_batches(self, engine: Engine) -> None:
        """Buffers are sized by the sample, so no output may have folded the batch into another axis."""
        if (self.max_batch or 1) == 1:
            return
        for output in engine.outputs:
            sizes = [(size.min, size.max) for size in output.shape]
            if sizes[:1] != [(1, self.max_batch)] or any(least != most for least, most in sizes[1:]):
                raise UnsupportedError(
                    f"output {output.name!r} does not have the batch as its first axis, so max_batch_size must be 1; "
                    "export the model with a free batch, and give it a profile"
                )
