import av
import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx
from scipy import signal, special

from cuetrack_jax.core.similarity import iou
from cuetrack_jax.detectors.rgtrack import RGTrackDetector
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.models.coco import COCO_CLASSES
from cuetrack_jax.models.layers import convolve
from cuetrack_jax.models.rgtrack import blocks, embedder
from cuetrack_jax.models.rgtrack import network as rgtrack
from cuetrack_jax.models.rgtrack.detection import distance_iou, select_boxes
from cuetrack_jax.models.rgtrack.network import RGTrackLayout, RGTrackNetwork
from cuetrack_jax.models.rgtrack.yolov5_weights import import_yolov5
from cuetrack_jax.models.saved_weights import named_variables

COCO_ANCHORS = np.reshape(
    [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326], (9, 2)
)
PLAIN_YOLOV5 = {
    "classes": COCO_CLASSES,
    "anchors": COCO_ANCHORS.tolist(),
    "global_context": False,
    "repconv": False,
    "cross_correlation": False,
}


def abstract(dtype=np.float32, **layout):
    return nnx.eval_shape(
        lambda: RGTrackNetwork(RGTrackLayout(**layout), dtype=dtype, rngs=nnx.Rngs(0))
    )


def randomised(module):
    """No weight is left at zero or one, where a mistake would not show."""
    rng = np.random.default_rng(0)
    for name, variable in named_variables(module).items():
        shape = variable.shape
        if name.endswith("kernel"):
            values = rng.normal(0, 1.5 * np.prod(shape[:-1]) ** -0.5, shape)
        else:
            values = rng.uniform(0.5, 1, shape) - 0.75 * name.endswith(("bias", "mean"))
        variable.set_value(jax.device_put(np.float32(values)))
    module.eval()
    return module


def count(network, without=()):
    variables = named_variables(network).items()
    return sum(
        np.prod(v.shape)
        for n, v in variables
        if isinstance(v, nnx.Param) and not n.startswith(without)
    )


@nnx.jit
def forward(network, images, centres):
    outputs = network(images)
    valid = np.ones(centres.shape[:2], bool)
    return outputs.logits, network.embedder(outputs.identity_maps, centres, valid)


@pytest.mark.parametrize(
    ("size", "published"),
    [("n", 1872157), ("s", 7235389), ("m", 21190557), ("l", 46563709), ("x", 86749405)],
)
def test_the_plain_body_has_yolov5s_parameter_count(size, published):
    assert count(abstract(size=size, **PLAIN_YOLOV5), without="embedder") == published


def test_the_papers_size_is_near_the_count_without_ccn_and_saan():
    network = abstract(size="l")
    parts = [(), "splitters", ("splitters", "embedder")]
    assert [round(count(network, without) / 1e6, 1) for without in parts] == [78.1, 53.3, 46.6]


def test_global_context_and_repconv_switch_off_separately():
    context = (256 + 1) + (256 * 16 + 16) + 2 * 16 + (16 * 256 + 256)
    branches = sum(width * width + 2 * width for width in (64, 128))
    without_context = count(abstract(global_context=False))
    assert without_context - count(abstract(repconv=False)) == branches - context


def test_saved_fused_weights_agree_with_the_unfused_network(tmp_path):
    network = randomised(abstract())
    rgtrack.save_rgtrack(tmp_path / "weights.safetensors", network)
    fused = rgtrack.load_rgtrack(tmp_path)
    assert not any("pointwise" in name or ".bn." in name for name in named_variables(fused))
    images = np.random.default_rng(1).integers(256, size=(2, 64, 96, 3), dtype=np.uint8)
    centres = np.float32([[[10, 20], [90, 60], [-50, 500]]] * 2)
    expected, actual = (jax.device_get(forward(n, images, centres)) for n in (network, fused))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), actual, expected)
    assert actual[1].shape == (2, 3, 512) and np.abs(actual[1][0] - actual[1][1]).max() > 1e-3
    np.testing.assert_allclose(np.linalg.norm(actual[1], axis=-1), 1, atol=1e-5)


def test_bfloat16_keeps_boxes_and_embeddings_in_float32():
    images, centres = np.zeros((1, 64, 64, 3), np.uint8), np.zeros((1, 2, 2), np.float32)
    outputs = nnx.eval_shape(forward, abstract(jax.numpy.bfloat16), images, centres)
    assert {str(array.dtype) for array in jax.tree.leaves(outputs)} == {"float32"}


@pytest.mark.parametrize(
    ("header", "complaint"),
    [
        (None, "is damaged"),
        ({"kind": "reid"}, "holds reid weights"),
        ({"kind": "rgtrack", "version": "2"}, "has version 2"),
        ({"kind": "rgtrack", "version": "1", "layout": "{}"}, "does not fit"),
    ],
)
def test_wrong_weight_files_are_explained(tmp_path, header, complaint):
    content = safetensors.numpy.save({"a": np.zeros(1)}, header)
    (tmp_path / "weights.safetensors").write_bytes(content if header else content[:-1])
    with pytest.raises(InputError, match=f"weights.safetensors: .*{complaint}"):
        rgtrack.load_rgtrack(tmp_path)


def test_cross_correlation_matches_matrix_algebra():
    block = randomised(nnx.eval_shape(lambda: blocks.CrossCorrelation(4, rngs=nnx.Rngs(0))))
    x = np.random.default_rng(0).normal(size=(1, 9, 13, 4)).astype(np.float32)

    def span(index, bins, length):
        return slice(index * length // bins, int(np.ceil((index + 1) * length / bins)))

    pooled = [
        [x[0, span(i, 6, 9), span(j, 10, 13)].mean((0, 1)) for j in range(10)] for i in range(6)
    ]
    m = np.asarray(convolve(np.array([pooled]), block.project.kernel[...])).reshape(60, 8).T
    m = (m - m.mean(1, keepdims=True)) / np.sqrt(m.var(1, keepdims=True) + 1e-5)
    tasks, features = np.split(np.maximum(m, 0.3 * m), 2), x.reshape(-1, 4).T
    for task, actual in enumerate(nnx.jit(type(block).__call__)(block, x)):
        own, cross = (special.softmax(tasks[task] @ tasks[k].T, axis=1) for k in (task, 1 - task))
        share = float(block.own_share[task])
        expected = features + (share * own + (1 - share) * cross) @ features
        np.testing.assert_allclose(np.reshape(actual, (-1, 4)).T, expected, atol=1e-4)


def test_global_context_matches_matrix_algebra():
    block = randomised(nnx.eval_shape(lambda: blocks.GlobalContext(64, rngs=nnx.Rngs(0))))
    w = {name: np.asarray(variable[...]) for name, variable in named_variables(block).items()}
    x = np.random.default_rng(0).normal(size=(15, 64)).astype(np.float32)
    hidden = special.softmax(x @ w["attention.kernel"].ravel()) @ x @ w["squeeze.kernel"]
    hidden += w["squeeze.bias"]
    hidden = (hidden - hidden.mean()) / np.sqrt(hidden.var() + 1e-5) * w["norm.scale"]
    expected = x + (hidden + w["norm.bias"]).clip(0) @ w["expand.kernel"] + w["expand.bias"]
    actual = nnx.jit(type(block).__call__)(block, x.reshape(1, 3, 5, 64))
    np.testing.assert_allclose(np.reshape(actual, (15, 64)), expected, atol=1e-4)


@pytest.mark.parametrize("factor", [2, 4])
def test_transposed_depthwise_matches_scipy(factor):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(1, 3, 4, 2)), rng.normal(size=(2 * factor, 2 * factor, 2))
    spread = np.zeros((2 * factor + 1, 3 * factor + 1, 2))
    spread[::factor, ::factor] = x[0]
    full, margin = signal.fftconvolve(spread, kernel, axes=(0, 1)), factor // 2
    actual = jax.jit(embedder.transposed_depthwise)(x, kernel)
    np.testing.assert_allclose(actual[0], full[margin:-margin, margin:-margin], atol=1e-5)


def test_patches_equal_reading_a_whole_convolution():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(1, 4, 5, 2)), rng.normal(size=(3, 3, 2, 3))
    centres = np.array([[[0, 0], [23.9, 8], [-30, 999], [999, 17]]])
    patches = np.asarray(jax.jit(embedder.gather_patches)(x, centres))
    expected = np.asarray(convolve(x, kernel))[0, [0, 1, 3, 2], [0, 2, 0, 4]]
    np.testing.assert_allclose(patches.reshape(4, 18) @ kernel.reshape(18, 3), expected, atol=1e-5)


def test_suppression_overlap_by_hand():
    overlap = jax.jit(distance_iou)(np.float32([[0, 0, 4, 2]]), np.float32([[1, 0, 5, 2]]))
    assert overlap[0, 0] == pytest.approx(6 / 10 - (1 / 29) ** 0.7, abs=1e-5)


def test_a_kept_box_is_the_weighted_mean_of_its_near_candidates():
    lefts = np.float32([0, 1, 1.5, 50, np.nan])
    boxes = np.c_[lefts, np.zeros(5), lefts + 10, np.full(5, 10)][None].astype(np.float32)
    scores = np.float32([0.6, 0.3, 0.05, 0.5, 0.9])[None, :, None]
    found, _, _, valid = select_boxes(
        boxes, scores, min_score=0.1, max_overlap=0.6, max_boxes=4, voting_overlap=0.6
    )
    np.testing.assert_allclose(found[valid], [[1 / 3, 0, 31 / 3, 10], [50, 0, 60, 10]], atol=1e-5)


def test_coco_weights_find_the_people_in_a_real_frame(real_data):
    network = randomised(abstract(**PLAIN_YOLOV5))
    report = import_yolov5(network, real_data / "weights/yolov5n.pt")
    assert report.loaded == 1872157 and list(report.new) == ["SAAN"]
    (sequence,) = find_sequences(real_data / "MOT15", "train", ["TUD-Stadtmitte"])
    with av.open(next(sequence.folder.glob("video.*"))) as video:
        frame = next(video.decode(video=0)).to_ndarray(format="rgb24")
    (found,) = RGTrackDetector(network, classes=["person"])([frame])
    truth = sequence.ground_truth()
    overlaps = np.asarray(iou(found.boxes[found.scores > 0.5], truth.boxes[truth.frames == 1]))
    assert (overlaps.max(axis=0) > 0.5).sum() >= 5 and (overlaps.max(axis=1) > 0.5).all()


def test_coco_weights_start_each_class_from_its_namesake(real_data):
    network = randomised(abstract(**PLAIN_YOLOV5 | {"classes": ("Car", "person")}))
    import_yolov5(network, real_data / "weights/yolov5n.pt")
    with av.open(real_data / "DETRAC/MVI_39031/video.mp4") as video:
        frame = next(video.decode(video=0)).to_ndarray(format="rgb24")
    (found,) = RGTrackDetector(network)([frame])
    assert found.scores.max() > 0.5 and found.classes[found.scores.argmax()] == 0


def test_coco_weights_of_another_size_are_refused(real_data):
    with pytest.raises(InputError, match=r"does not fit a network of size s .* use yolov5s\.pt"):
        import_yolov5(abstract(size="s"), real_data / "weights/yolov5n.pt")
