"""Sampling at given coordinates, and signals."""

import itertools

import numpy as np

from bundle import FP32, Bundle, Free, assert_agree


def test_grids(eaves):
    bundle = Bundle(20)
    x, grid = bundle.input(2, 3, 5, 7), bundle.input(2, 4, 6, 2, low=-2.5, high=2.5)
    near = bundle.input(2, 4, 6, 2, low=-1, high=1)
    for mode, padding, aligns in itertools.product(
        ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1]
    ):
        # Beyond the border, ONNX Runtime moves a cubic sample's centre. PyTorch does not, and neither does eaves.
        points = near if (mode, padding) == ("cubic", "border") else grid
        bundle.add("GridSample", x, points, mode=mode, padding_mode=padding, align_corners=aligns)
    for aligns in [0, 1]:
        bundle.add("AffineGrid", bundle.input(2, 2, 3), [2, 1, 4, 5], align_corners=aligns)
        volume = bundle.add("AffineGrid", bundle.input(2, 3, 4, low=-1, high=1), [2, 1, 3, 4, 2], align_corners=aligns)
        bundle.add("GridSample", bundle.input(2, 2, 3, 4, 5), volume, align_corners=aligns)
    bundle.check(eaves)


def test_regions_of_interest(eaves):
    bundle = Bundle(16)
    x = bundle.input(2, 3, Free("h", 9), 12)
    corners = bundle.weights(7, 2, low=-6, high=20)
    boxes = bundle.feed(np.hstack([corners, corners + bundle.weights(7, 2, low=0.1, high=30)]), ["boxes", 4])
    pictures = bundle.input(Free("boxes", 7), low=0, high=2, dtype=np.int64)
    for mode, ratio, coordinates in itertools.product(["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"]):
        options = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": coordinates}
        bundle.add("RoiAlign", x, boxes, pictures, output_height=2, output_width=3, spatial_scale=0.5, **options)
    numbered = bundle.step("Unsqueeze", bundle.step("CastLike", pictures, boxes), [1])
    bundle.add("MaxRoiPool", x, bundle.step("Concat", numbered, boxes, axis=1), pooled_shape=[2, 4], spatial_scale=0.5)
    bundle.check_symbolically(eaves)


def test_deformable_convolution(eaves):
    bundle = Bundle(19)
    operands = [bundle.input(2, 4, 6, 7), bundle.weights(6, 2, 2, 3), bundle.input(2, 24, 3, 4), bundle.weights(6)]
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    bundle.add("DeformConv", *operands, bundle.input(2, 12, 3, 4), group=2, offset_group=2, **window)
    bundle.check(eaves)


def test_signals(eaves):
    bundle = Bundle(20)
    real, both = bundle.input(2, 12, 3, 1), bundle.input(2, 7, 8, 2)
    bundle.add("DFT", real, "", 1, onesided=1)
    bundle.add("DFT", both, "", 1)
    bundle.add("DFT", both, 16, inverse=1)
    bundle.add("DFT", both, 4)
    bundle.add("STFT", bundle.input(2, 40), 7, "", 12)
    for window, periodic in itertools.product(["HannWindow", "HammingWindow", "BlackmanWindow"], [0, 1]):
        bundle.add("STFT", bundle.input(2, 40, 1), 7, bundle.add(window, 16, periodic=periodic), onesided=periodic)
    bundle.add("MelWeightMatrix", 12, 64, 16000, np.float32(80), np.float32(7600))
    bundle.check(eaves)


def test_transforms_of_any_length(eaves):
    """Against NumPy: ONNX Runtime loses digits where the length is no power of two."""
    bundle, expected = Bundle(20), {}
    for length in [1, 13, 126, 400]:
        signal = bundle.weights(2, length, 2)
        for inverse, transform in enumerate([np.fft.fft, np.fft.ifft]):
            spectrum = transform(np.float64(signal) @ [1, 1j])
            name = bundle.add("DFT", bundle.feed(signal), inverse=inverse)
            expected[name] = np.stack([spectrum.real, spectrum.imag], -1, dtype=np.float32)
    assert_agree(eaves.run(bundle.model(), bundle.inputs, *FP32), expected, 1e-5)
