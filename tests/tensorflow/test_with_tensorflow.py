"""Models that TensorFlow itself writes and runs, where it is installed: see docs/tensorflow.md."""

import numpy as np
import pytest

from conftest import ROOT

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
tf_keras = pytest.importorskip("tf_keras")
pytestmark = pytest.mark.fp32

SHARED = ROOT.parent / "shared/tensorflow"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason=f"{SHARED} is absent")
RANDOM = np.random.default_rng(5)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def assert_same(actual, expected):
    for name, tensor in expected.items():
        wanted = np.asarray(tensor)
        assert (actual[name].shape, actual[name].dtype) == (wanted.shape, wanted.dtype), name
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual[name], wanted, rtol=0, atol=1e-4 * scale, err_msg=name)


def check_saved(eaves, folder, inputs, *options):
    signature = (loaded := tf.saved_model.load(str(folder))).signatures["serving_default"]
    inputs = dict(zip(sorted(signature.structured_input_signature[1]), inputs, strict=True))
    model = eaves.build(folder, *options) if options else folder
    assert_same(eaves.run(model, inputs), signature(**{name: tf.constant(array) for name, array in inputs.items()}))
    del loaded


def check_function(eaves, function, inputs, *options):
    module = tf.Module()
    specs = [tf.TensorSpec([None, *x.shape[1:]] if x.ndim else [], x.dtype, f"x{i}") for i, x in enumerate(inputs)]
    module.serve = tf.function(lambda *given: tf.nest.flatten(function(*given)), input_signature=specs)
    tf.saved_model.save(module, str(eaves.folder / "saved"), module.serve)
    check_saved(eaves, eaves.folder / "saved", inputs, *options)


def collatz(x):
    n, steps = tf.cast(tf.abs(x[0, 0]) * 20, tf.int32) + 3, 0
    while n != 1:
        n, steps = tf.cond(n % 2 == 0, lambda n=n: n // 2, lambda n=n: 3 * n + 1), steps + 1
    return steps


def halve_until_small(x):
    history = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    while tf.reduce_max(x) > 0.1:
        x /= 2
        history = history.write(history.size(), x)
    return history.stack()


def positives_of_each_row(x):
    found = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None])
    row = 0
    while row < tf.cast(tf.abs(x[0, 0]), tf.int32) + 2:
        found, row = found.write(row, x[row][x[row] > 0]), row + 1
    return found.concat()


def grow(x):
    rows = x[:1]
    for i in tf.range(tf.cast(tf.abs(x[0, 0]), tf.int32) + 2):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(rows, tf.TensorShape([None, 6]))])
        rows = tf.concat([rows, x[i : i + 1] * 2], 0)
    return rows


def first_negative(x):
    found = -1
    for i in tf.range(tf.size(x)):
        if tf.reshape(x, [-1])[i] < -1:
            found = i
            break
    return found


def best_boxes(pair):
    boxes, scores = pair
    kept = tf.image.non_max_suppression(boxes, scores, 8, 0.3, 0.0)
    return tf.pad(tf.gather(boxes, kept), [[0, 8 - tf.size(kept)], [0, 0]])


MATRIX, IMAGE = floats(5, 6), RANDOM.random((2, 12, 10, 3), np.float32)
BOXES, SCORES = RANDOM.random((3, 40, 4), np.float32), floats(3, 40)
ORDERED = np.concatenate([BOXES[..., :2], BOXES[..., :2] + BOXES[..., 2:]], -1)
IDS = RANDOM.integers(0, 5, 9).astype(np.int32)
FUNCTIONS = {
    # Control flow
    "collatz": (collatz, MATRIX),
    "growing list": (halve_until_small, MATRIX),
    "ragged list": (positives_of_each_row, MATRIX),
    "growing tensor": (grow, MATRIX),
    "break": (first_negative, MATRIX),
    "cond of shapes": (lambda x: tf.cond(x[0, 0] > 0, lambda: x[:2], lambda: x[1:]), MATRIX),
    "cond of counts": (lambda x: [tf.cond(s * x[0, 0] > 0, lambda: x[x > 0], lambda: x[0]) for s in (1, -1)], MATRIX),
    "case": (
        lambda x: tf.switch_case(tf.argmax(x[0], 0, tf.int32) % 3, [lambda: x, lambda: -x, lambda: x * x]),
        MATRIX,
    ),
    "map_fn": (lambda x: tf.map_fn(lambda row: tf.sort(row) * tf.reduce_sum(row), x), MATRIX),
    "map_fn of NMS": (lambda b, s: tf.map_fn(best_boxes, (b, s), fn_output_signature=tf.float32), BOXES, SCORES),
    "scan": (lambda x: [tf.scan(lambda a, b: a * 0.5 + b, x, reverse=back) for back in (False, True)], MATRIX),
    "fold": (lambda x: tf.foldl(lambda a, b: tf.tanh(a) + b, x), MATRIX),
    "vectorized_map": (lambda x: tf.vectorized_map(lambda row: tf.tensordot(row, row, 0), x), MATRIX),
    "compiled": (tf.function(lambda x: tf.nn.gelu(x) + tf.nn.silu(x), jit_compile=True), MATRIX),
    "asserts": (lambda x: (tf.debugging.assert_less(x, 100.0), tf.print(x), x + 1)[2], MATRIX),
    # Images
    **{
        f"resize {method}{' antialiased' * soft}": (
            lambda x, method=method, soft=soft: tf.image.resize(x, (7, 13), method, antialias=soft),
            IMAGE,
        )
        for method, soft in [(m, False) for m in ("bilinear", "nearest", "bicubic", "area", "lanczos3", "gaussian")]
        + [(m, True) for m in ("bilinear", "bicubic", "lanczos5", "mitchellcubic")]
    },
    "resize_with_pad": (lambda x: tf.image.resize_with_pad(x, 16, 16), IMAGE),
    "crops": (lambda x: [tf.image.central_crop(x, 0.6), tf.image.resize_with_crop_or_pad(x, 8, 14)], IMAGE),
    "turns": (lambda x: [tf.image.rot90(x), tf.image.flip_left_right(x), tf.image.transpose(x)], IMAGE),
    "standardization": (tf.image.per_image_standardization, IMAGE),
    "colours": (lambda x: [tf.image.rgb_to_grayscale(x), tf.image.rgb_to_yuv(x), tf.image.adjust_gamma(x, 2)], IMAGE),
    "hsv": (lambda x: [tf.image.rgb_to_hsv(x), tf.image.hsv_to_rgb(x)], IMAGE),
    "adjustments": (
        lambda x: [tf.image.adjust_contrast(x, 2), tf.image.adjust_hue(x, 0.3), tf.image.adjust_saturation(x, 1.5)],
        IMAGE,
    ),
    "dtypes": (lambda x: tf.image.convert_image_dtype(x, tf.uint8, saturate=True), IMAGE),
    "edges": (lambda x: [tf.image.sobel_edges(x), tf.image.total_variation(x), tf.image.image_gradients(x)], IMAGE),
    "ssim": (lambda x: tf.image.ssim(x, x * x, 1.0, filter_size=5), IMAGE),
    "morphology": (
        lambda x: tf.nn.dilation2d(x, MATRIX.reshape(5, 2, 3), [1, 2, 1, 1], "SAME", "NHWC", [1] * 4),
        IMAGE,
    ),
    "atrous": (lambda x: tf.nn.atrous_conv2d(x, MATRIX.reshape(5, 1, 3, 2), 2, "SAME"), IMAGE),
    "padded NMS": (
        lambda b, s: tf.image.non_max_suppression_padded(b, s, 10, 0.3, pad_to_max_output_size=True),
        ORDERED,
        SCORES,
    ),
    "soft NMS": (lambda b, s: tf.image.non_max_suppression_with_scores(b[0], s[0], 12, 0.5, 0.1, 0.4), BOXES, SCORES),
    "combined NMS": (
        lambda b, s: [
            tf.image.combined_non_max_suppression(b[:, :, None], tf.stack([s, -s], 2), 6, 20, 0.3, 0.2, pad, clip)
            for pad, clip in [(False, True), (True, False)]
        ],
        ORDERED,
        SCORES,
    ),
    # The rest
    "einsum": (
        lambda x: [tf.einsum("bhwc,bvwd->bhvcd", x, x), tf.einsum("...ii->...", x[:, :3, :3])],
        IMAGE[..., 0, None] + IMAGE,
    ),
    "sorting": (lambda x: [tf.sort(x, 0), tf.argsort(x), tf.searchsorted(tf.sort(x), x * 0.7, "right")], MATRIX),
    "counting": (lambda i: [tf.math.bincount(i), tf.repeat(i, i), tf.sequence_mask(i), tf.math.count_nonzero(i)], IDS),
    "logarithms": (
        lambda x: [
            tf.math.xlogy(x, x * x),
            tf.math.xdivy(x, x + 5),
            tf.math.xlog1py(x, x * x),
            tf.reduce_logsumexp(x),
            tf.math.log_sigmoid(x),
        ],
        MATRIX,
    ),
    "statistics": (
        lambda x: [
            tf.nn.moments(x, [0]),
            tf.norm(x, axis=1),
            tf.math.reduce_euclidean_norm(x),
            tf.math.l2_normalize(x),
        ],
        MATRIX,
    ),
    "diagonals": (
        lambda x: [
            tf.linalg.diag(x),
            tf.linalg.diag_part(x),
            tf.linalg.set_diag(x, x[:, 0]),
            tf.eye(tf.shape(x)[0]),
            tf.linalg.trace(x),
        ],
        MATRIX,
    ),
    "scatters": (
        lambda x: [tf.tensor_scatter_nd_sub(x, [[1], [1]], x[:2]), tf.meshgrid(x[0], x[1]), tf.linspace(x[0], x[1], 4)],
        MATRIX,
    ),
    "losses": (
        lambda x: [
            tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(-x), x),
            tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmin(x, 1), x),
        ],
        MATRIX,
    ),
    "quantize": (lambda x: tf.quantization.quantize_and_dequantize_v2(x, -2, 2, range_given=True), MATRIX),
    "spectrogram": (lambda x: tf.abs(tf.signal.stft(x, 16, 8)), floats(2, 64)),
    "inverse spectrogram": (lambda x: tf.signal.inverse_stft(tf.signal.stft(x, 16, 8), 16, 8), floats(2, 64)),
    "cepstrum": (tf.signal.mfccs_from_log_mel_spectrograms, floats(2, 3, 16)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(eaves, name):
    check_function(eaves, FUNCTIONS[name][0], FUNCTIONS[name][1:])


@pytest.mark.parametrize("name", ["map_fn", "map_fn of NMS", "scan", "fold", "combined NMS", "resize_with_pad"])
def test_function_whose_batch_is_free(eaves, name):
    function, *inputs = FUNCTIONS[name]
    ranges = [",".join("x".join(map(str, [n, *x.shape[1:]])) for n in (1, 2, 8)) for x in inputs]
    check_function(eaves, function, inputs, *(f"--shape=x{i}={sizes}" for i, sizes in enumerate(ranges)))


def attention(layers, x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return layers.Attention()([x, layers.Dense(6, "gelu")(x)])


SEQUENCE = floats(2, 7, 6)
LAYERS = {
    "lstm": (lambda k, x: k.Bidirectional(k.LSTM(5, return_sequences=True))(x), SEQUENCE),
    "gru": (lambda k, x: k.SimpleRNN(3)(k.GRU(4, return_sequences=True)(x)), SEQUENCE),
    "long lstm": (lambda k, x: k.LSTM(4, return_sequences=True)(x), floats(1, 300, 3)),
    "masked text": (lambda k, x: k.LSTM(4)(k.Embedding(5, 3, mask_zero=True)(x)), IDS[None]),
    "conv lstm": (lambda k, x: k.ConvLSTM2D(2, 3, padding="same")(x), IMAGE[None]),
    "attention": (attention, SEQUENCE),
    "1d": (
        lambda k, x: k.Conv1DTranspose(3, 3, 2)(k.MaxPool1D()(k.Conv1D(4, 3, padding="causal", dilation_rate=2)(x))),
        SEQUENCE,
    ),
    "3d": (lambda k, x: k.UpSampling3D()(k.Conv3DTranspose(2, 2, 2)(k.Conv3D(4, 2)(x))), IMAGE[None]),
    "separable": (
        lambda k, x: k.DepthwiseConv2D(3, dilation_rate=2, padding="same")(k.SeparableConv2D(4, 3, 2)(x)),
        IMAGE,
    ),
    "groups": (lambda k, x: k.GroupNormalization(2)(k.PReLU()(k.Conv2D(6, 3, groups=3)(x))), IMAGE),
    "decoder": (
        lambda k, x: k.UpSampling2D(interpolation="bilinear")(k.Conv2DTranspose(4, 3, 2, "same")(k.Cropping2D(1)(x))),
        IMAGE,
    ),
    "preprocessing": (
        lambda k, x: k.Normalization(mean=1, variance=4)(k.CenterCrop(6, 6)(k.Resizing(9, 9)(k.Dropout(0.5)(x)))),
        IMAGE,
    ),
    "lookup": (lambda k, x: k.IntegerLookup(vocabulary=[4, 1, 2], output_mode="count")(x), IDS[None]),
    "buckets": (lambda k, x: k.CategoryEncoding(4, "count")(k.Discretization([-1, 0, 1])(x)), MATRIX),
    "distributed": (lambda k, x: k.GlobalMaxPool1D()(k.TimeDistributed(k.Dense(3, "mish"))(x)), SEQUENCE),
}


def check_keras(eaves, model, library, x):
    for weight in model.weights:
        if weight.name.startswith(("bias", "beta", "moving_mean")) or "/b" in weight.name:
            weight.assign_add(0.1 * floats(*weight.shape))
    if library is keras:
        model.export(eaves.folder / "saved", verbose=False)
    else:
        model.save(eaves.folder / "saved")
    check_saved(eaves, eaves.folder / "saved", [x])


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
@pytest.mark.parametrize("name", LAYERS)
def test_layers(eaves, name, library):
    build, x = LAYERS[name]
    given = library.Input(x.shape[1:], dtype=x.dtype.name)
    check_keras(eaves, library.Model(given, build(library.layers, given)), library, x)


@pytest.mark.parametrize("name", ["MobileNetV3Small", "EfficientNetB0", "ConvNeXtTiny"])
def test_application(eaves, name):
    model = getattr(keras.applications, name)(weights=None, input_shape=(64, 64, 3), include_top=False)
    check_keras(eaves, model, keras, 255 * RANDOM.random((1, 64, 64, 3), np.float32))


def check_frozen(eaves, path, inputs):
    actual = eaves.run(path, inputs)
    graph = tf.Graph()
    with graph.as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
    with tf.compat.v1.Session(graph=graph) as session:
        wanted = {name: name if ":" in name else f"{name}:0" for name in actual}
        assert_same(actual, session.run(wanted, {f"{name}:0": array for name, array in inputs.items()}))
    return actual


@needs_shared
@pytest.mark.parametrize(
    "name",
    [f"saved-models/{name}" for name in ("cppflow_load_model", "cppflow_multi_io", "regression_savedmodel")]
    + [f"trained/{name}_savedmodel" for name in ("basic_pitch", "cifar")],
)
def test_shared_saved_model(eaves, name):
    specs = tf.saved_model.load(str(SHARED / name)).signatures["serving_default"].structured_input_signature[1]
    shapes = [[size or 2 for size in specs[key].shape] if specs[key].shape.rank else [2] for key in sorted(specs)]
    check_saved(eaves, SHARED / name, [floats(*shape) for shape in shapes])


FROZEN = {
    "saved-models/gru_frozen.pb": {"X": floats(2, 784), "keep_prob": np.float32(1)},
    "saved-models/lstm_frozen.pb": {"X": floats(2, 784), "keep_prob": np.float32(1)},
    "saved-models/plus3.pb": {"input": floats(2)},
    "saved-models/regression_frozen.pb": {"X": floats(2)},
    "trained/espcn_x2.pb": {"IteratorGetNext": floats(1, 20, 30, 1)},
}


@needs_shared
@pytest.mark.parametrize("name", FROZEN)
def test_shared_frozen_graph(eaves, name):
    check_frozen(eaves, SHARED / name, FROZEN[name])


def faces():
    """Two of them, drawn as ellipses, in BGR."""
    y, x = np.mgrid[:120, :200]
    picture = np.full((120, 200, 3), 70, np.float32)
    skin, dark, lips = (150, 175, 220), (40, 40, 50), (90, 90, 170)
    parts = [(0, -0.2, 0.85, 1, dark), (0, 0, 0.75, 1, skin), (0, 0.15, 0.12, 0.1, (110, 135, 190))]
    parts += [(side, -0.2, 0.14, 0.07, dark) for side in (-0.32, 0.32)] + [(0, 0.5, 0.28, 0.08, lips)]
    for left, top, size in [(55, 62, 45), (150, 50, 28)]:
        for across, down, width, height, colour in parts:
            distance = np.hypot(((x - left) / size - across) / width, ((y - top) / size - down) / height)
            picture += np.clip(3 - 2.5 * distance, 0, 1)[..., None] * (colour - picture)
    return picture + floats(120, 200, 3)


@needs_shared
def test_mtcnn(eaves):
    settings = {"min_size": np.float32(20), "factor": np.float32(0.709), "thresholds": np.float32([0.6, 0.7, 0.7])}
    assert len(check_frozen(eaves, SHARED / "trained/mtcnn.pb", {"input": faces(), **settings})["prob"]) == 2
