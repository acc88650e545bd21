"""What a script asks of a build."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ..errors import UnsupportedError, UsageError
from ._calibration import IInt8Calibrator
from ._enums import (
    BuilderFlag,
    DeviceType,
    HardwareCompatibilityLevel,
    MemoryPoolType,
    ProfilingVerbosity,
    TacticSource,
)
from ._logger import ILogger
from ._strict import Object
from ._values import Dims, IHostMemory

_TUNING = "builder_optimization_level alone decides how long to tune"
_PORTABLE = "every engine opens in later releases and on other GPUs"
_NO_DLA = "eaves runs on the GPU, and not on a DLA"

_FLAGS_WITHOUT_EFFECT = {
    BuilderFlag.DEBUG: "the builder checks every kernel anyway",
    BuilderFlag.GPU_FALLBACK: _NO_DLA,
    BuilderFlag.SPARSE_WEIGHTS: "all kernels are dense",
    BuilderFlag.DIRECT_IO: "kernels read and write the caller's buffers wherever that is faster",
    BuilderFlag.REJECT_EMPTY_ALGORITHMS: _TUNING,
    BuilderFlag.ENABLE_TACTIC_HEURISTIC: _TUNING,
    BuilderFlag.VERSION_COMPATIBLE: _PORTABLE,
    BuilderFlag.EXCLUDE_LEAN_RUNTIME: _PORTABLE,
    BuilderFlag.INT4: "a model's own 4-bit weights need no flag",
}
_REFUSED_FLAGS = {
    BuilderFlag.SAFETY_SCOPE: "eaves has no safety-certified runtime",
    BuilderFlag.ERROR_ON_TIMING_CACHE_MISS: "eaves.build(..., tactics_from=ENGINE) repeats an engine's choices",
    BuilderFlag.STRIP_PLAN: "an engine keeps its weights; put others into it with eaves.refit",
    BuilderFlag.WEIGHT_STREAMING: "weights stay on the device; FP16 halves them",
}


class IOptimizationProfile(Object):
    def __init__(self, logger: ILogger) -> None:
        super().__init__(logger)
        self._shapes: dict[str, list[Dims]] = {}

    def set_shape(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        self._shapes[input] = [Dims(min), Dims(opt), Dims(max)]

    def get_shape(self, input: str) -> list[Dims]:
        return list(self._shapes.get(input, []))


class ITimingCache(Object):
    """It holds nothing: eaves keeps its timings by itself."""

    def serialize(self) -> IHostMemory:
        return IHostMemory(b"eaves keeps its timings in $EAVES_CACHE.\n")

    def combine(self, input_cache: ITimingCache, ignore_mismatch: bool = False) -> bool:
        return True

    def reset(self) -> bool:
        return True


class IBuilderConfig(Object):
    _WITHOUT_EFFECT: ClassVar[dict[str, tuple[Any, str]]] = {
        "avg_timing_iterations": (1, _TUNING),
        "min_timing_iterations": (1, _TUNING),
        "max_aux_streams": (-1, "independent branches always run side by side"),
        "profiling_verbosity": (ProfilingVerbosity.LAYER_NAMES_ONLY, "engine.native.explain() has every detail"),
        "hardware_compatibility_level": (HardwareCompatibilityLevel.NONE, _PORTABLE),
        "profile_stream": (0, "the builder times on a stream of its own"),
        "DLA_core": (-1, _NO_DLA),
    }

    builder_optimization_level = 3
    max_workspace_size: int | None = None
    int8_calibrator: IInt8Calibrator | None = None

    def __init__(self, logger: ILogger) -> None:
        super().__init__(logger)
        self._flags = {BuilderFlag.TF32}
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._timing_cache: ITimingCache | None = None
        self._tactic_sources = sum(1 << source for source in TacticSource)

    @property
    def flags(self) -> int:
        return sum(1 << flag for flag in self._flags)

    @flags.setter
    def flags(self, flags: int) -> None:
        wanted = {flag for flag in BuilderFlag if flags >> flag & 1}
        self._flags &= wanted
        for flag in wanted - self._flags:
            self.set_flag(flag)

    def set_flag(self, flag: BuilderFlag) -> None:
        if flag in _REFUSED_FLAGS:
            raise UnsupportedError(f"{flag} is not supported: {_REFUSED_FLAGS[flag]}")
        if flag in _FLAGS_WITHOUT_EFFECT:
            self._warn(f"{flag} has no effect: {_FLAGS_WITHOUT_EFFECT[flag]}")
        self._flags.add(flag)

    def clear_flag(self, flag: BuilderFlag) -> None:
        self._flags.discard(flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return flag in self._flags

    @property
    def default_device_type(self) -> DeviceType:
        return DeviceType.GPU

    @default_device_type.setter
    def default_device_type(self, device_type: DeviceType) -> None:
        if device_type != DeviceType.GPU:
            raise UnsupportedError(f"default_device_type = {device_type} is not supported: {_NO_DLA}")

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        if pool == MemoryPoolType.WORKSPACE:
            self.max_workspace_size = pool_size
        else:
            self._warn(f"the limit of {pool} has no effect: the only pool is the workspace")

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        default = 256 << 20
        return 0 if pool != MemoryPoolType.WORKSPACE else self.max_workspace_size or default

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        """cuDNN and cuBLASLt compete unless both are left out."""
        self._tactic_sources = tactic_sources
        return True

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        if not isinstance(profile, IOptimizationProfile):
            raise UsageError("add_optimization_profile takes what builder.create_optimization_profile() returns")
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def create_timing_cache(self, serialized_timing_cache: bytes) -> ITimingCache:
        return ITimingCache(self._logger)

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool = False) -> bool:
        self._warn("the timing cache has no effect: timings are always cached, in $EAVES_CACHE")
        self._timing_cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache
