import itertools

import numpy as np
import pytest

from bundle import Bundle, Free, floats

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
TARGETS = [[floats(1, 1, 2, 3)], [floats(1, 1, 1.5, 0.5)], ["", [1, 2, 20, 11]], ["", [1, 2, 1, 4]]]


def test_nearest(eaves):
    bundle = Bundle(19)
    x = bundle.input(1, 2, 5, 7)
    for mode, rounding, target in itertools.product(COORDINATES, ROUNDINGS, TARGETS):
        bundle.add("Resize", x, "", *target, coordinate_transformation_mode=mode, nearest_mode=rounding)
    bundle.add("Resize", bundle.input(1, 3, 4, 2, low=0, high=255, dtype=np.uint8), "", floats(1, 2, 2, 1))
    bundle.check(eaves)


@pytest.mark.parametrize("filter_name", ["linear", "cubic"])
def test_interpolation(eaves, filter_name):
    bundle = Bundle(19)
    x = bundle.input(1, 2, 5, 7)

    def add(*operands, **attributes):
        bundle.add("Resize", x, *operands, mode=filter_name, **attributes)

    for mode, target in itertools.product(COORDINATES, TARGETS):
        add("", *target, coordinate_transformation_mode=mode)
    add("", floats(1.7, 0.6), axes=[3, 2])
    add("", floats(1, 1, 0.6, 0.4), antialias=1, exclude_outside=1)
    for policy in ["not_larger", "not_smaller"]:
        add("", "", [9, 9], axes=[2, 3], keep_aspect_ratio_policy=policy)
    roi = floats(0, 0, 0.2, -0.1, 1, 1, 1.3, 0.8)
    add(roi, "", [1, 2, 4, 6], coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0)
    if filter_name == "cubic":
        add("", floats(1, 1, 2, 2), cubic_coeff_a=-0.5, exclude_outside=1)
    bundle.check(eaves)


@pytest.mark.parametrize("opset", [7, 9, 10, 11])
def test_older_versions(eaves, opset):
    bundle = Bundle(opset)
    x = bundle.input(1, 2, 5, 7)
    for mode, scales in itertools.product(["nearest", "linear"], [floats(1, 1, 2, 3), floats(1, 1, 1.5, 2.5)]):
        if opset == 7:
            bundle.add("Upsample", x, scales=scales.tolist(), mode=mode)
        elif opset == 9:
            bundle.add("Upsample", x, scales, mode=mode)
        elif opset == 10:
            bundle.add("Resize", x, scales, mode=mode)
            bundle.add("Resize", x, 1 / scales, mode=mode)
        else:
            bundle.add("Resize", x, floats(), scales, mode=mode, coordinate_transformation_mode="tf_half_pixel_for_nn")
    bundle.check(eaves)


def test_free_sizes(eaves):
    bundle = Bundle(19)
    x = bundle.input(1, 2, Free("h", 5), Free("w", 7))
    for mode, target in itertools.product(["nearest", "linear"], TARGETS):
        bundle.add("Resize", x, "", *target, mode=mode)
    bundle.add("Resize", x, "", "", [1, 2, 3, 3], mode="linear", antialias=1, exclude_outside=1)
    bundle.check_symbolically(eaves)
