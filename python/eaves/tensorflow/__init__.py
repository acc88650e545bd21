"""TF-TRT's converters, on eaves: `import eaves.tensorflow as trt`. See docs/migrating.md.

Importing it is also what makes converted models run in eaves: it teaches tf.saved_model.load about the engines that
TrtGraphConverterV2 saves, and sessions about the graphs that create_inference_graph returns.
"""

from typing import Any

from ..tensorrt._strict import UnsupportedCall
from . import _frozen_graphs, _saved_models
from ._converter import TrtGraphConverterV2
from ._frozen_graphs import TrtGraphConverter, create_inference_graph
from ._parameters import DEFAULT_TRT_CONVERSION_PARAMS, TrtConversionParams, TrtPrecisionMode

# The names in tf.experimental.tensorrt.
Converter = TrtGraphConverterV2
ConversionParams = TrtConversionParams

__all__ = [
    "DEFAULT_TRT_CONVERSION_PARAMS",
    "ConversionParams",
    "Converter",
    "TrtConversionParams",
    "TrtGraphConverter",
    "TrtGraphConverterV2",
    "TrtPrecisionMode",
    "create_inference_graph",
]

_saved_models.extend_load()
_frozen_graphs.register_functions()


def __getattr__(name: str) -> Any:
    raise UnsupportedCall(
        f"TF-TRT's {name} is not supported: use TrtGraphConverterV2 or create_inference_graph, or give the SavedModel "
        "or the frozen graph to eaves.build, whose calibrate= takes the data for INT8"
    )
