import numpy as np
import pytest
import torch

from edge_node.learning.models.densenet import gramian_field
from edge_node.learning.plan import make_plan
from edge_node.learning.replica import build_network
from edge_node.signal.features import feature_set
from edge_node.signal.waveform import series, square

# From pyts 0.14.1, GramianAngularField(points, sample_range=(0, 1)), on `chirp`: the field's mean, and
# its values at [:: points // 4 + 3, 5 :: points // 4].
PYTS = {
    224: (
        -0.371132,
        [
            [0.114755, 0.305509, -0.107985, -0.18316],
            [0.155739, 0.344626, -0.066779, -0.142347],
            [0.599983, 0.743938, 0.408012, 0.337511],
            [0.441343, 0.607222, 0.231764, 0.157232],
        ],
    ),
    64: (
        -0.393934,
        [
            [-0.779947, -0.662367, -0.656279, -0.652588],
            [-0.748129, -0.624608, -0.618264, -0.61442],
            [-0.990781, -0.953397, -0.950922, -0.9494],
            [-0.612999, -0.469958, -0.462795, -0.458462],
        ],
    ),
}


@pytest.mark.parametrize("points", PYTS)
def test_the_field_agrees_with_pyts(points):
    t = np.arange(1000)
    chirp = np.float32(np.sin(0.05 * t) + 0.5 * np.sin(0.0007 * t * t))
    scaled = feature_set(f"series-{points}")(chirp[None], None, None)
    field = gramian_field(torch.from_numpy(scaled))[0, 0].numpy()
    mean, values = PYTS[points]
    assert field.mean() == pytest.approx(mean, abs=2e-6)
    np.testing.assert_allclose(field[:: points // 4 + 3, 5 :: points // 4], values, atol=2e-6)
    angles = np.arccos(scaled[0].astype(float))
    np.testing.assert_allclose(field, np.cos(angles[:, None] + angles), atol=2e-6)


def test_fgsm_has_a_finite_slope_at_and_beyond_the_ends_of_the_scale():
    x = torch.tensor([[-0.05, 0, 0.5, 1, 1.05]], requires_grad=True)
    assert torch.autograd.grad(gramian_field(x).sum(), x)[0].isfinite().all()


def test_the_backbone_has_densenet121s_size():
    network, _ = build_network(make_plan("ab", model="gaf-densenet121"))
    count = sum(p.numel() for part in (network.stem, network.backbone) for p in part.parameters())
    # DenseNet121 has 7,978,856, with three colours in and ImageNet's 1,000 classes out.
    assert count == 7_978_856 - 2 * 64 * 7 * 7 - 1025 * 1000
    assert network.eval().represent(torch.rand(1, 224)).shape == (1, 256)


def test_a_square_is_the_standardised_window_row_by_row():
    window = np.random.default_rng(0).normal(9.8, 3, (1, 1024)).astype(np.float32)
    expected = (window[0] - window.mean()) / window.std()
    np.testing.assert_allclose(square(window)[0, 0, 1], expected[32:64], atol=1e-5)


@pytest.mark.parametrize("level", [0, 9.81])
def test_a_flat_window_gives_finite_inputs(level):
    flat = np.full((1, 1024), level, np.float32)
    assert np.isfinite(square(flat)).all()
    assert np.isfinite(series(flat, 224)).all()
