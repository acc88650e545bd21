"""`eaves exec`, read as the scripts around trtexec read it."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest

from classifiers import IMAGES, assert_scores, onnx_classifier, uff_classifier
from conftest import BINARY, DEVICE, ROOT, load_arrays
from eaves import build, inspect, load
from small_models import NONZERO, parse

BRIEF = ["--warmUp=0", "--duration=0", "--device=" + ("0" if DEVICE.startswith("cuda") else "cpu")]
STAMP = r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IWEV]\] "
NUMBER = r"([\d.]+(?:e[-+]\d+)?)"
FCN = ROOT.parent / "shared/tensorflow/exports/fcn"


@pytest.fixture
def trtexec(eaves):
    onnx.save(onnx_classifier(), eaves.folder / "model.onnx")
    (eaves.folder / "model.uff").write_bytes(uff_classifier())
    return lambda flags, status=0: eaves.call("exec", *BRIEF, *flags.split(), status=status)


def read_json(eaves, name):
    return json.loads((eaves.folder / name).read_text())


def exported(eaves):
    return {
        output["name"]: np.reshape(output["values"], [int(size) for size in output["dimensions"].split("x")])
        for output in read_json(eaves, "y.json")
    }


def summary_of(done, percentiles=(90, 95, 99)):
    """The throughput, and the statistics by label."""
    first, *lines, last = done.stdout.splitlines()
    assert re.match(r"&&&& RUNNING TensorRT\.trtexec \[TensorRT v\d+\] # \S+ ", first)
    assert last == first.replace("RUNNING", "PASSED")
    assert all(re.match(STAMP, line) for line in lines)
    lines = [re.sub(STAMP, "", line) for line in lines]
    lines = lines[lines.index("=== Performance summary ===") + 1 :]
    names = ["min", "max", "mean", "median", *(rf"percentile\({p}%\)" for p in percentiles)]
    statistics = {}
    for label, line in zip(
        ["Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency"], lines[1:6], strict=True
    ):
        match = re.fullmatch(f"{label}: " + ", ".join(f"{name} = {NUMBER} ms" for name in names), line)
        statistics[label] = [float(number) for number in match.groups()]
    assert re.fullmatch(f"Total Host Walltime: {NUMBER} s", lines[6])
    assert re.fullmatch(f"Total GPU Compute Time: {NUMBER} s", lines[7])
    return float(re.fullmatch(f"Throughput: {NUMBER} qps", lines[0])[1]), statistics


@pytest.mark.skipif(not FCN.exists(), reason=f"{FCN} is absent")
def test_fcn_is_built_saved_and_loaded(eaves, trtexec):
    (name,) = (tensor.name for tensor in inspect(FCN / "model.onnx").inputs)
    image = np.load(FCN / "input.npy")
    image.tofile(eaves.folder / "x.raw")
    summary_of(trtexec(f"--onnx={FCN}/model.onnx --fp16 --saveEngine=fcn.engine"))
    summary_of(trtexec(f"--loadEngine=fcn.engine --loadInputs='{name}':x.raw --exportOutput=y.json"))
    expected = load_arrays(FCN / "outputs.npz")["output"]
    np.testing.assert_allclose(*exported(eaves).values(), expected, atol=1e-2 * np.abs(expected).max())


def test_the_summary_is_of_the_exported_times(eaves, trtexec):
    done = trtexec(
        "--onnx=model.onnx --iterations=20 --infStreams=2 --avgRuns=8 --percentile=50,97.5 --exportTimes=t.json"
    )
    assert "Automatically overriding shape to: 1x3x12x10" in done.stderr
    assert done.stdout.count("Average on 8 runs - GPU latency: ") == 5
    throughput, statistics = summary_of(done, (50, 97.5))
    times = read_json(eaves, "t.json")
    assert len(times) == 40
    for label, key in [("Latency", "latencyMs"), ("GPU Compute Time", "computeMs"), ("H2D Latency", "h2dMs")]:
        values = [query[key] for query in times]
        percentiles = np.percentile(values, [50, 97.5], method="inverted_cdf")
        expected = [min(values), max(values), np.mean(values), np.median(values), *percentiles]
        np.testing.assert_allclose(statistics[label], expected, rtol=1e-5)
    for query in times:
        assert query["latencyMs"] == pytest.approx(query["h2dMs"] + query["computeMs"] + query["d2hMs"])
        assert query["computeMs"] == pytest.approx(query["endComputeMs"] - query["startComputeMs"])
        assert query["startEnqMs"] < query["endEnqMs"]
        assert query["startH2dMs"] < query["startComputeMs"] < query["startD2hMs"] <= query["endD2hMs"]
    span = max(query["endD2hMs"] for query in times) - times[0]["startH2dMs"]
    assert throughput == pytest.approx(40 / span * 1e3, rel=1e-4)


def test_a_link_named_trtexec(eaves, trtexec):
    (eaves.folder / "trtexec").symlink_to(BINARY)
    command = ["./trtexec", "--onnx=model.onnx", "--noDataTransfers", "--explicitBatch", "--workspace=1024", *BRIEF]
    done = subprocess.run([*command, "--warmUp=20"], cwd=eaves.folder, capture_output=True, text=True, check=True)
    assert summary_of(done)[1]["H2D Latency"] == [0] * 7
    assert re.search(STAMP + "--explicitBatch has no effect", done.stderr)
    assert re.search(r"Warmup completed [1-9]\d* queries", done.stdout)


def test_shapes_formats_and_files(eaves, trtexec):
    shapes = "--minShapes=im*:1x3x12x10 --optShapes='image':2x3x12x10 --maxShapes=image:4x3x12x10"
    formats = "--inputIOFormats=fp16:chw16+chw --outputIOFormats=fp32:chw"
    trtexec(
        f"--onnx=model.onnx {shapes} --profile=1 --optShapes=image:8x3x12x10 {formats} --noTF32 --buildOnly "
        "--memPoolSize=workspace:0.5G --builderOptimizationLevel=0 --saveEngine=m.engine"
    )
    engine = load(eaves.folder / "m.engine")
    options = engine.options
    assert (options.precision, options.workspace, options.effort) == ("fp32", 1 << 29, 0)
    assert [profile.dims["N"] for profile in options.profiles] == [(1, 2, 4), (8, 8, 8)]

    for batch, flag in [(2, ""), (3, "--shapes=image:3x3x12x10"), (8, "--useProfile=1")]:
        images = IMAGES[:batch].astype(np.float16)
        images.tofile(eaves.folder / "x.raw")
        done = trtexec(
            f"--loadEngine=m.engine {flag} {formats} --fp16 --loadInputs=image:x.raw --exportOutput=y.json --dumpOutput"
        )
        assert_scores(exported(eaves)["scores"], images.astype(np.float32))
        assert f"scores: ({batch}x10)" in done.stdout
        assert "--fp16 has no effect: the engine is built already" in done.stderr
    assert "has 5760 bytes, but input 'image'" in trtexec("--loadEngine=m.engine --loadInputs=image:x.raw", 1).stderr
    assert "does not store 'image' as float32" in trtexec("--loadEngine=m.engine --inputIOFormats=fp32:chw", 2).stderr


@pytest.mark.parametrize(("flags", "axes"), [("3,12,10", (0, 1, 2, 3)), ("12,10,3 --uffNHWC", (0, 2, 3, 1))])
def test_uff(eaves, trtexec, flags, axes):
    IMAGES[:5].transpose(axes).tofile(eaves.folder / "x.raw")
    trtexec(f"--uff=model.uff --output=scores --maxBatch=8 --saveEngine=m.engine --uffInput=image,{flags}")
    trtexec("--loadEngine=m.engine --batch=5 --loadInputs=image:x.raw --exportOutput=y.json")
    assert_scores(exported(eaves)["scores"], IMAGES[:5])
    assert "built for at most 8" in trtexec("--loadEngine=m.engine --batch=9", 1).stderr


def test_int8(eaves, trtexec):
    assert "scales come from random inputs" in trtexec("--onnx=model.onnx --best --saveEngine=m.engine").stderr
    assert load(eaves.folder / "m.engine").options.precision == "int8"

    scales = build(onnx_classifier(), precision="int8", calibrate=[IMAGES], effort=0).scales
    scales.save(eaves.folder / "calibration.cache", format="tensorrt")
    IMAGES[:1].tofile(eaves.folder / "x.raw")
    done = trtexec(
        "--onnx=model.onnx --int8 --fp16 --calib=calibration.cache --precisionConstraints=obey "
        "--layerPrecisions=fir*:fp32 --layerOutputTypes=last:fp32 --loadInputs=image:x.raw --exportOutput=y.json"
    )
    assert "random" not in done.stdout + done.stderr
    assert_scores(exported(eaves)["scores"], IMAGES[:1], 0.1)


def test_layers_and_their_times(eaves, trtexec):
    trtexec("--onnx=model.onnx --skipInference --exportLayerInfo=names.json --saveEngine=m.engine")
    done = trtexec(
        "--loadEngine=m.engine --dumpProfile --separateProfileRun --exportProfile=p.json --exportLayerInfo=l.json "
        "--profilingVerbosity=detailed"
    )
    count, *steps = read_json(eaves, "p.json")
    assert count.keys() == {"count"}
    assert all(step.keys() == {"name", "timeMs", "averageMs", "medianMs", "percentage"} for step in steps)
    assert sum(step["percentage"] for step in steps) == pytest.approx(100)
    assert re.search(r"Time\(ms\) +Avg\.\(ms\) +Median\(ms\) +Time\(%\) +Layer\n(.*\n)+.* 100\.0 +Total\n", done.stdout)

    names, details = read_json(eaves, "names.json"), read_json(eaves, "l.json")
    assert names["Bindings"] == details["Bindings"] == ["image", "scores"]
    assert {"first", "second", "last"} <= set(" + ".join(names["Layers"]).split(" + "))
    assert [layer["Name"] for layer in details["Layers"]] == [step["name"] for step in steps]
    known = {"image"}
    for layer in details["Layers"]:
        assert {tensor["Name"] for tensor in layer["Inputs"]} <= known
        known |= {tensor["Name"] for tensor in layer["Outputs"]}
    assert any(tensor["Name"] == "image" for layer in details["Layers"] for tensor in layer["Inputs"])
    assert details["Layers"][-1]["Outputs"][0]["Dimensions"] == [1, 10]


def test_outputs_that_depend_on_data_or_are_not_finite(eaves, trtexec):
    onnx.save(NONZERO, eaves.folder / "nonzero.onnx")
    x = np.float32([0, np.inf, 0, np.nan, 0.1])
    x.tofile(eaves.folder / "x.raw")
    summary_of(trtexec("--onnx=nonzero.onnx --shapes=x:5 --loadInputs=x:x.raw --exportOutput=y.json"))
    np.testing.assert_array_equal(exported(eaves)["y"].astype(np.float32), -x)
    assert exported(eaves)["where"].tolist() == [[1, 3, 4]]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--onnx=model.onnx --fp61", 2, "--fp61: there is no such flag; the nearest are '--fp16'"),
        ("--onnx model.onnx", 2, "write --onnx=FILE"),
        ("--fp16", 2, "name a model"),
        ("--onnx=model.onnx --fp16=0", 2, "it takes no value"),
        ("--onnx=model.onnx --iterations=many", 2, "--iterations=many: write a whole number"),
        ("--onnx=model.onnx --shapes=image:1x3xHxW", 2, "write a shape as image:1x3x224x224"),
        ("--onnx=model.onnx --shapes=x:1x3", 1, "--shapes: there is no input named 'x'"),
        ("--onnx=model.onnx --minShapes=image:1x3x12x10", 2, "--optShapes alone, or with --minShapes and --maxShapes"),
        ("--onnx=model.onnx --batch=8", 2, "give an ONNX model's batch with --shapes"),
        ("--onnx=model.onnx --stronglyTyped --fp16", 2, "excludes --fp16"),
        ("--onnx=model.onnx --saveEngine=model.onnx", 2, "would overwrite 'model.onnx'"),
        ("--onnx=model.onnx --inputIOFormats=fp16:hwc8", 1, "the only layout is chw"),
        ("--onnx=model.onnx --inputIOFormats=int8:chw", 1, "'image' cannot be stored as int8"),
        ("--onnx=model.onnx --outputIOFormats=fp16:chw,fp16:chw", 2, "has 2 entries for 1 tensors"),
        ("--onnx=model.onnx --int8 --calib=absent.cache", 1, "absent.cache"),
        ("--onnx=model.onnx --useDLACore=0", 1, "does not run on a DLA"),
        ("--onnx=model.onnx --sparsity=force", 1, "it would change the weights"),
        ("--deploy=net.prototxt", 1, "does not read Caffe"),
        ("--uff=model.uff", 2, "add --uffInput=NAME,C,H,W"),
        (
            "--loadEngine=old.plan",
            1,
            "a TensorRT plan, which only TensorRT can read; it must be rebuilt from its model",
        ),
        ("--onnx=unknown.onnx", 1, "acme.Frob"),
    ],
)
def test_refusals(eaves, trtexec, flags, status, message):
    (eaves.folder / "old.plan").write_bytes(b"ptrt" + bytes(100))
    onnx.save(parse("(float[4] x) => (float[4] y) { y = acme.Frob(x) }"), eaves.folder / "unknown.onnx")
    done = trtexec(flags, status)
    assert message in done.stderr
    assert "] [E] " in done.stderr
    assert done.stdout.splitlines()[-1].startswith("&&&& FAILED TensorRT.trtexec")


def test_each_common_flag_that_means_nothing_here_gets_a_notice(trtexec):
    flags = (
        "--useCudaGraph --useSpinWait --timingCacheFile=t --avgTiming=8 --minTiming=1 --tacticSources=-CUDNN,+CUBLAS "
        "--staticPlugins=a.so --plugins=b.so --refit --versionCompatible --hardwareCompatibilityLevel=ampere+ "
        "--threads --maxBatch=8 --maxAuxStreams=2 --sparsity=enable --calib=c --layerPrecisions=first:fp32"
    )
    done = trtexec(f"--onnx=model.onnx --skipInference {flags}")
    for flag in flags.split():
        assert re.search(rf"\[W\] {flag.partition('=')[0]} .*no effect", done.stderr)
