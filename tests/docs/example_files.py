"""Small models and data, under the names that the manual's examples use. A name means the same on every page."""

import numpy as np
import onnx
from PIL import Image

import eaves
from conftest import run_onnxruntime
from graph_defs import Graph, Raw, field, meta_graph, save_model, uff_file, uff_node
from small_models import parse


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def images(count, seed=0):
    """Squares of random colours, from -1 to 1."""
    squares = np.random.default_rng(seed).uniform(-1, 1, (count, 3, 4, 4)).astype(np.float32)
    return squares.repeat(56, 2).repeat(56, 3)


def pixels(height, width, seed=0):
    squares = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return np.asarray(Image.fromarray(squares).resize((width, height), Image.Resampling.NEAREST))


def weights(seed):
    return {
        "filters": normal(16, 3, 3, 3, seed=seed) / 5,
        "fc.weight": normal(1000, 256, seed=seed) / 16,
        "fc.bias": normal(1000, seed=seed) / 10,
    }


def classifier(seed=0, activation="Relu"):
    graph = f"""(float[N, 3, 224, 224] image) => (float[N, 1000] logits) {{
        maps = Conv<strides = [56, 56]>(image, filters)
        active = {activation}(maps)
        features = Flatten(active)
        kept = Dropout(features)
        ["/head/Gemm"] logits = Gemm<transB = 1>(kept, "fc.weight", "fc.bias")
    }}"""
    return parse(graph, **weights(seed))


def logits_of(batch, seed=0):
    return run_onnxruntime(classifier(seed), {"image": batch})["logits"]


def assert_logits(actual, batch, seed=0, error=1e-2):
    """They are the classifier's, within an error as `eaves compare` measures it."""
    expected = logits_of(batch, seed)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error * np.abs(expected).max(), strict=True)


def convolution(size, rest="y = Relu(maps)", outputs="float[N, 8, ?, ?] y"):
    graph = f"(float[N, 3, {size}] image) => ({outputs}) {{ maps = Conv<strides = [4, 4]>(image, w) {rest} }}"
    return parse(graph, w=normal(8, 3, 3, 3))


def encoder():
    graph = """(int64[N, length] tokens, float[N, length] mask) => (float[N, 16] meaning) {
        words = Gather(table, tokens)
        meaning = Einsum<equation = "nl,nlc->nc">(mask, words)
    }"""
    return parse(graph, table=normal(100, 16))


def endless():
    return parse("""(float[1] x) => (float[1] y) {
        yes = Constant<value = bool {1}>()
        y = Loop("", yes, x) <body = step (int64 i, bool on, float[1] a) => (bool more, float[1] b) {
            more = Identity(on)
            b = Neg(a)
        }>
    }""")


def detector():
    """A TensorFlow graph with the names of the Object Detection API."""
    graph = Graph()
    picture = graph.Cast(graph.placeholder("image_tensor", [-1, -1, -1, 3], np.uint8), DstT=np.float32)
    small = graph.Mul(graph.ResizeBilinear(picture, [4, 4]), 1 / 255)

    def head(width, name):
        maps = [
            graph.Conv2D(small, normal(side, side, 3, width), strides=[1, 1, 1, 1], padding="VALID") for side in (3, 4)
        ]
        return graph.ConcatV2(*(graph.Reshape(x, [-1, width]) for x in maps), 0, name=name)

    boxes, scores = head(4, "concat"), graph.Reshape(graph.Sigmoid(head(1, "concat_1")), [-1])
    graph.Gather(boxes, graph.NonMaxSuppressionV3(boxes, scores, 3, 0.5, 0.0), name="detection_boxes")
    return bytes(graph)


def saved_model(folder):
    graph, shape = Graph(), [1, -1, -1, 3]
    picture = graph.placeholder("picture", shape)
    colour = graph.Mean(picture, [1, 2])
    signature = {"input_tensor": (picture, shape)}, {"colour": (colour, [1, 3])}
    save_model(folder, [meta_graph(graph, ["serve"], {"serving_default": signature})], {})


def lenet():
    float32 = Raw(field(101, 0x20020))
    return uff_file(
        [
            uff_node("in", "Input", shape=[-1, 28, 28, 1]),
            uff_node("flat", "Flatten", "in"),
            uff_node("w", "Const", shape=[784, 10], dtype=float32, values=normal(784, 10)),
            uff_node("digits", "FullyConnected", "flat", "w"),
            uff_node("out", "MarkOutput", "digits"),
        ]
    )


def photos(folder):
    folder.mkdir()
    for seed in range(8):
        Image.fromarray(pixels(60, 80, seed)).save(folder / f"{seed}.jpg")


def engine(model=None, **options):
    """By default the classifier, for batches up to 32."""
    return eaves.build(model or classifier(), **{"effort": 0, "dims": {"N": (1, 8, 32)}} | options)


# Each returns the content of its file. Those of folders write them.
FILES = {
    "model.onnx resnet18.onnx resnet50.onnx vgg19.onnx": classifier,
    "retrained.onnx": lambda: classifier(seed=1),
    "weights.npz": lambda: weights(seed=1),
    "model.engine resnet50.engine": engine,
    "fcn.onnx detector.onnx ssd_inception_v2.onnx": lambda: convolution("32, 32"),
    "ssd_inception_v2_1080p.onnx": lambda: convolution("108, 192"),
    "unet.onnx": lambda: convolution("height, width"),
    "levels.onnx": lambda: convolution("32, 32", "grey = Round(maps) levels = Unique(grey)", "float[?] levels"),
    "bert.onnx": encoder,
    "bert.engine": lambda: engine(encoder(), dims={"N": 2, "length": 5}),
    "tokens.npy": lambda: np.arange(10).reshape(2, 5),
    "mask.npy": lambda: np.tri(2, 5, 2, np.float32),
    "frozen_inference_graph.pb ssd.pb ssdlite.pb": detector,
    "lenet5.uff": lenet,
    "batch.npy image.npy sample.npy": lambda: images(2),
    "inputs.npz": lambda: {"image": images(2)},
    "outputs.npz": lambda: {"logits": logits_of(images(2))},
    "crops.npy": lambda: images(8, seed=1),
    "samples.npz": lambda: {"image": images(8, seed=1)},
    "photo.npy": lambda: pixels(120, 160)[None],
    "cat.jpg street.jpg": lambda: Image.fromarray(pixels(120, 160)),
    "labels.txt": lambda: "".join(f"kind {i}\n" for i in range(1000)).encode(),
}
FOLDERS = {"saved_model": saved_model, "photos": photos}


def write(path, content):
    match content:
        case onnx.ModelProto():
            onnx.save(content, path)
        case np.ndarray():
            np.save(path, content)
        case dict():
            np.savez(path, **content)
        case bytes():
            path.write_bytes(content)
        case _:
            content.save(path)


def provide(folder, *names):
    """Writes those of the names that are listed above, unless the folder has them."""
    for path in (folder / name for name in names):
        if path.name in FOLDERS and not path.exists():
            FOLDERS[path.name](path)
        for known, content in FILES.items():
            if path.name in known.split() and not path.exists():
                write(path, content())
