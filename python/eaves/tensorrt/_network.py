"""A parsed model, and what a script may change of it before building."""

from __future__ import annotations

from collections.abc import Sequence

from .._build import Source
from .._reports import Inspection, NodeSummary, TensorSummary
from ..errors import UnsupportedError, UsageError
from ._enums import DataType, LayerType, NetworkDefinitionCreationFlag, TensorFormat, TensorLocation
from ._logger import ILogger
from ._strict import Object
from ._values import Dims

_OPERATORS = {
    LayerType.CONVOLUTION: "Conv Conv2D DepthwiseConv2dNative",
    LayerType.DECONVOLUTION: "ConvTranspose Conv2DBackpropInput",
    LayerType.MATRIX_MULTIPLY: "MatMul Gemm",
    LayerType.ACTIVATION: "Relu Relu6 LeakyRelu Sigmoid Tanh Elu Selu Clip HardSigmoid Softplus Gelu",
    LayerType.POOLING: "MaxPool AveragePool AvgPool",
    LayerType.SOFTMAX: "Softmax",
    LayerType.SCALE: "BatchNormalization FusedBatchNorm",
    LayerType.NORMALIZATION: "LayerNormalization GroupNormalization InstanceNormalization",
    LayerType.ELEMENTWISE: "Add Sub Mul Div RealDiv Pow Min Max And Or Xor Equal Less Greater",
    LayerType.UNARY: "Exp Log Sqrt Abs Neg Erf Sin Cos Floor Ceil Not Reciprocal",
    LayerType.REDUCE: "ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd GlobalAveragePool GlobalMaxPool",
    LayerType.CONCATENATION: "Concat ConcatV2",
    LayerType.SHUFFLE: "Reshape Transpose Flatten Squeeze Unsqueeze",
    LayerType.SLICE: "Slice Split Expand",
    LayerType.GATHER: "Gather GatherElements GatherND",
    LayerType.RESIZE: "Resize Upsample",
    LayerType.PADDING: "Pad",
    LayerType.CONSTANT: "Constant Const",
    LayerType.SHAPE: "Shape",
    LayerType.IDENTITY: "Identity",
    LayerType.CAST: "Cast",
    LayerType.SELECT: "Where",
    LayerType.TOPK: "TopK ArgMax ArgMin",
    LayerType.QUANTIZE: "QuantizeLinear",
    LayerType.DEQUANTIZE: "DequantizeLinear",
}
_LAYER_TYPES = {op: kind for kind, operators in _OPERATORS.items() for op in operators.split()}
_PRECISIONS = {
    DataType.FLOAT: "fp32",
    DataType.HALF: "fp16",
    DataType.BF16: "bf16",
    DataType.INT8: "int8",
    DataType.FP8: "fp8",
}


class ITensor(Object):
    dtype = DataType.FLOAT
    """Setting an input's or an output's chooses how callers store it."""
    dynamic_range: tuple[float, float] | None = None

    def __init__(self, network: INetworkDefinition, summary: TensorSummary) -> None:
        super().__init__(network._logger)
        self._network = network
        self._name = summary.name
        self._own_dtype = summary.dtype
        self._own_shape = self._shape = tuple(size if isinstance(size, int) else -1 for size in summary.shape or ())
        self._has_rank = summary.shape is not None
        self.dtype = next((dtype for dtype in DataType if dtype.native == summary.dtype), DataType.FLOAT)
        self._first_dtype = self.dtype

    @property
    def name(self) -> str:
        return self._name

    @property
    def shape(self) -> Dims:
        return Dims(self._shape[self._network.has_implicit_batch_dimension :])

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        if not self.is_network_input:
            raise UsageError(f"only an input's shape can be set, and {self.name!r} is none")
        self._shape = (*self._shape[: self._network.has_implicit_batch_dimension], *Dims(shape))
        self._has_rank = True

    @property
    def is_network_input(self) -> bool:
        return self in self._network._inputs

    @property
    def is_network_output(self) -> bool:
        return self in self._network._outputs

    @property
    def is_shape_tensor(self) -> bool:
        return False

    @property
    def is_execution_tensor(self) -> bool:
        return True

    @property
    def location(self) -> TensorLocation:
        return TensorLocation.DEVICE

    @property
    def allowed_formats(self) -> int:
        return 1 << TensorFormat.LINEAR

    @allowed_formats.setter
    def allowed_formats(self, formats: int) -> None:
        if not formats & self.allowed_formats:
            raise UnsupportedError(
                "ITensor.allowed_formats must include LINEAR; for video frames, see input_formats of eaves.build"
            )

    def set_dynamic_range(self, min: float, max: float) -> bool:
        self.dynamic_range = (min, max)
        return True

    def reset_dynamic_range(self) -> None:
        self.dynamic_range = None


class ILayer(Object):
    """A node of the model."""

    def __init__(self, network: INetworkDefinition, node: NodeSummary) -> None:
        super().__init__(network._logger)
        self._network = network
        self._node = node
        self._precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def type(self) -> LayerType:
        return _LAYER_TYPES.get(self._node.op, LayerType.PLUGIN_V2)

    @property
    def num_inputs(self) -> int:
        return len(self._node.inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._node.outputs)

    def get_input(self, index: int) -> ITensor:
        return self._network._tensor(TensorSummary(self._node.inputs[index], None, None))

    def get_output(self, index: int) -> ITensor:
        return self._network._tensor(self._node.outputs[index])

    @property
    def precision(self) -> DataType:
        return self._precision or DataType.FLOAT

    @precision.setter
    def precision(self, precision: DataType) -> None:
        self._precision = precision

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None

    def get_output_type(self, index: int) -> DataType:
        return self._output_types.get(index, self.get_output(index).dtype)

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output_types[index] = dtype

    def _chosen_precision(self) -> str | None:
        """A result that must be FP32 makes the whole node so. Integers keep their types anyway."""
        wanted = [self._precision, *self._output_types.values()]
        chosen = [_PRECISIONS[dtype] for dtype in wanted if dtype in _PRECISIONS]
        return "fp32" if "fp32" in chosen else next(iter(chosen), None)


class INetworkDefinition(Object):
    name = "Unnamed Network 0"

    def __init__(self, logger: ILogger, flags: int) -> None:
        super().__init__(logger)
        self._flags = flags
        self._source: Source | None = None
        self._failure = "no model has been parsed into it; use OnnxParser or UffParser"
        self._is_uff = False
        self._channels_first: list[str] = []
        self._tensors: dict[str, ITensor] = {}
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []
        self._own_outputs: list[ITensor] = []
        self._layers: list[ILayer] = []

    def _adopt(self, source: Source, model: Inspection) -> None:
        if self._source is not None:
            raise UsageError("the network holds a model already; create another network, or join them with eaves.graph")
        self._source = source
        self._inputs = [self._tensor(summary) for summary in model.inputs]
        self._outputs = [self._tensor(summary) for summary in model.outputs]
        self._own_outputs = list(self._outputs)
        self._layers = [ILayer(self, node) for node in model.nodes]
        for node in model.nodes:
            for summary in node.outputs:
                self._tensor(summary)

    def _tensor(self, summary: TensorSummary) -> ITensor:
        if summary.name not in self._tensors:
            self._tensors[summary.name] = ITensor(self, summary)
        return self._tensors[summary.name]

    @property
    def flags(self) -> int:
        return self._flags

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self._flags >> flag & 1)

    @property
    def has_implicit_batch_dimension(self) -> bool:
        return self._is_uff

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def get_input(self, index: int) -> ITensor:
        return self._inputs[index]

    def get_output(self, index: int) -> ITensor:
        return self._outputs[index]

    def get_layer(self, index: int) -> ILayer:
        return self._layers[index]

    __getitem__ = get_layer

    def __len__(self) -> int:
        return len(self._layers)

    def __bool__(self) -> bool:
        return True

    def mark_output(self, tensor: ITensor) -> None:
        if tensor not in self._outputs:
            self._outputs.append(tensor)

    def unmark_output(self, tensor: ITensor) -> None:
        self._outputs = [output for output in self._outputs if output is not tensor]
