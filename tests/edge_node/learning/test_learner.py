import hashlib
import subprocess
import sys
from dataclasses import replace
from itertools import product

import msgspec
import numpy as np
import onnx
import pytest
import torch

from edge_node.diagnosis.model import Model
from edge_node.learning.learner import Learner
from edge_node.learning.plan import MODELS, RECIPES, Plan, make_plan
from edge_node.signal.windows import cut
from protocol.errors import InputError
from simulators.in_memory import train

SMALL = {"batch": 4, "max_windows": 4, "local_epochs": 1}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")


@pytest.mark.parametrize("model", ["spectral", "cnn", "gaf-small"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_any_recipe_trains_any_model_with_and_without_fgsm(tones, recipe, model):
    states = []
    for share in (0, 0.5):
        plan = make_plan("abc", recipe, model, rounds=2, adversarial_share=share, **SMALL)
        learners = [Learner(plan, own, seed) for seed, own in enumerate((tones[:2], tones[1:], []))]
        states.append(train(learners, start := learners[0].start_state(0)))
        assert np.isfinite(states[-1]).all()
        assert (states[-1] != start)[: learners[0].parameters].any()
    assert (states[0] != states[1]).any()


def test_plants_that_share_no_class_learn_them_all(tones):
    plan = make_plan("abc", model="cnn", rounds=25, batch=8)
    learners = [Learner(plan, [tone.part(0, 0.6)], seed) for seed, tone in enumerate(tones)]
    state = train(learners, learners[0].start_state(0))
    probabilities, truth = learners[0].probabilities(state, [tone.part(0.6, 1) for tone in tones])
    assert set(truth) == {0, 1, 2}
    assert (probabilities.argmax(axis=1) == truth).all()


@pytest.mark.parametrize("model", MODELS)
def test_onnx_agrees_with_torch_and_export_is_quiet(tones, model, capfd, recwarn):
    classes = ["healthy", "inner_race", "ball"]
    tones = [replace(tone, label=label) for tone, label in zip(tones, classes, strict=True)]
    learner = Learner(make_plan(classes, model=model, rounds=1, batch=2), tones, 0)
    start = learner.start_state(0)
    state = learner.step(start, learner.update(start).astype(float), 0)
    file = learner.export(state)
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    served, proto = Model(file), onnx.load_from_string(file)
    assert (proto.ir_version, proto.opset_import[0].version, list(served.classes)) == (8, 17, classes)
    stretch = replace(
        tones[1], samples=tones[1].samples[: round(3.5 * served.window * 20_000 / served.rate_hz)]
    )
    found = served.diagnose(cut(stretch, served.rate_hz, served.window), [None] * 3, [None] * 3)
    expected, _ = learner.probabilities(state, [stretch])
    np.testing.assert_allclose([list(d.probabilities.values()) for d in found], expected, atol=1e-5)


def test_every_plant_exports_the_same_bytes(tones):
    plan = make_plan("abc", model="gaf-small")
    one, other = Learner(plan, tones, 1), Learner(plan, [], 2)
    one.update(state := one.start_state(0))
    assert one.export(state) == other.export(state)


def test_the_step_is_pure_and_has_the_bits_of_scalar_ieee_arithmetic():
    learner = Learner(make_plan("abc", model="cnn"), [], 0)
    size, generator = learner.size, np.random.default_rng(0)
    state = learner.step(learner.start_state(0), generator.normal(size=size), 0)
    mean, digest = generator.normal(size=size), hashlib.sha256(state).digest()
    new = learner.step(state, mean, 1)
    assert hashlib.sha256(state).digest() == digest
    weights, first, second = (part.tolist() for part in np.split(state[:-2], [size, 2 * size + 1]))
    c1, c2 = first.pop() * 0.9 + (1 - 0.9), second.pop() * 0.999 + (1 - 0.999)
    expected = [
        w - 0.001 / c1 * (m * 0.9 + (1 - 0.9) * g) / (np.sqrt((v * 0.999 + (1 - 0.999) * g * g) / c2) + 1e-8)
        for w, m, v, g in zip(weights, first, second, mean.tolist(), strict=True)
    ]
    assert new[:size].tobytes() == np.float32(expected).tobytes()


@pytest.mark.parametrize("recipe", ["refl", "fedavg"])
def test_batch_norm_statistics_cross_the_sum_and_variances_stay_positive(tones, recipe):
    learner = Learner(make_plan("abc", recipe, "gaf-small", **SMALL), tones, 0)
    state, buffers = learner.start_state(0), slice(learner.parameters, learner.size)
    assert learner.update(state)[buffers].all()
    variances = state[buffers] == 1
    after = learner.step(state, np.full(learner.size, -3.0), 0)
    assert variances.mean() == 0.5
    np.testing.assert_array_equal(after[buffers], np.where(variances, 0, -3))
    np.testing.assert_array_equal(learner.scale(after)[buffers], np.where(variances, 1, 3))


def test_a_new_job_starts_from_the_last_weights_with_a_fresh_optimiser(tones):
    old = Learner(make_plan("abc", "refl", "cnn", rounds=1), tones, 0)
    last = train([old], old.start_state(0))
    new = Learner(make_plan("abc", "mfl", "cnn"), [], 0)
    start = new.start_state(5, weights_from=last)
    np.testing.assert_array_equal(start[: new.size], last[: new.size])
    np.testing.assert_array_equal(start[new.size :], new.start_state(5)[new.size :])
    with pytest.raises(InputError, match="another number of classes"):
        Learner(make_plan("ab", "refl", "cnn"), [], 0).start_state(0, weights_from=last)


def test_missing_samples_cost_only_their_own_windows(tones, caplog):
    plan, holed = make_plan("ab", model="cnn"), tones[0].samples.copy()
    holed[[5000, 5001, 5500]] = np.nan, np.inf, np.nan
    learner = Learner(plan, [replace(tones[0], samples=holed), replace(tones[1], samples=holed * np.nan)], 0)
    assert all(np.isfinite(learner.update(learner.start_state(0))).all() for _ in range(5))
    assert learner.left_out.total() == 1 and "missing or infinite" in caplog.text
    whole, kept = (
        len(learner.features_of([replace(tones[0], samples=s)])[1]) for s in (tones[0].samples, holed)
    )
    assert whole - 2 <= kept < whole


def test_unusable_recordings_are_left_out_and_named(tones, caplog):
    unusable = [
        tones[2],
        tones[0].part(0, 0.01),
        replace(tones[0], rate_hz=500),
        replace(tones[0], label=None),
    ]
    plan = make_plan("ab", model="cnn")
    assert Learner(plan, unusable, 0).weight == 0
    for reason in (
        "label 'c' is not one of",
        "shorter than a window",
        "sampled below 10000 Hz",
        "label None",
    ):
        assert reason in caplog.text
    mixed, clean = Learner(plan, unusable + tones[:2], 0), Learner(plan, tones[:2], 0)
    state = clean.start_state(0)
    assert (mixed.left_out.total(), mixed.weight) == (4, 32)
    np.testing.assert_allclose(mixed.update(state), clean.update(state), atol=1e-5)
    assert clean.probabilities(state, unusable)[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"recipe": "fedsgd"}, "no recipe is called 'fedsgd'"),
        ({"model": "base"}, "no model is called 'base'"),
        ({"rounds": 0}, "rounds"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"adversarial_share": 1.5}, "adversarial_share"),
        ({"bach": 8}, "unknown field `bach`"),
        ({"classes": ["a"]}, "at least two classes"),
        ({"classes": ["a", "a"]}, "named twice"),
    ],
)
def test_a_bad_plan_is_refused_by_name(arguments, cause):
    with pytest.raises(InputError, match=cause):
        make_plan(**{"classes": "ab"} | arguments)


def test_the_papers_settings_are_the_defaults_of_their_models():
    refl = make_plan("ab", "refl", "cnn").settings
    assert (refl.batch, refl.learning_rate, refl.adversarial_share, refl.epsilon) == (32, 0.001, 0.4, 0.05)
    fscl = make_plan("ab", "fscl", "gaf-densenet121").settings
    assert (fscl.batch, fscl.learning_rate, fscl.local_epochs, fscl.adversarial_share) == (8, 0.001, 5, 0)
    assert (fscl.contrastive_weight, fscl.temperature, fscl.similarity) == (1, 0.5, "cosine")


def test_a_plan_is_read_without_torch_and_a_newer_one_is_refused():
    plan = make_plan("ab", "fscl", "gaf-small")
    text = msgspec.json.encode(plan)
    assert msgspec.json.decode(text, type=Plan) == plan
    with pytest.raises(msgspec.ValidationError, match="format"):
        msgspec.json.decode(text.replace(b'"format":1', b'"format":2'), type=Plan)
    script = "import sys, edge_node.learning.plan; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@needs_cuda
@pytest.mark.parametrize(
    ("recipe", "model"), [*product(RECIPES, ["spectral", "cnn", "gaf-small"]), ("refl", "gaf-densenet121")]
)
def test_cuda_agrees_with_the_cpu(tones, recipe, model):
    plan = make_plan("abc", recipe, model, adversarial_share=0.5, **SMALL)
    cpu, gpu = Learner(plan, tones, 0, "cpu"), Learner(plan, tones, 0)
    state = cpu.start_state(0)
    assert gpu.start_state(0).tobytes() == state.tobytes()
    for step in range(2):
        before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        ours, theirs = cpu.update(state), gpu.update(state)
        assert torch.cuda.memory_stats()["allocation.all.allocated"] > before
        assert np.corrcoef(ours, theirs)[0, 1] > 0.9
        new = cpu.step(state, theirs.astype(float), step)
        assert gpu.step(state, theirs.astype(float), step).tobytes() == new.tobytes()
        state = new
    assert gpu.export(state) == cpu.export(state)
    np.testing.assert_allclose(
        gpu.probabilities(state, tones)[0], cpu.probabilities(state, tones)[0], atol=0.01
    )


@pytest.mark.parametrize("model", ["spectral", "cnn", "gaf-small"])
def test_batches_fgsm_and_fields_stay_on_the_device(tones, model):
    # A "meta" tensor has no values, so any copy to the CPU, or any mix with a CPU tensor, raises.
    learner = Learner(make_plan("abc", "fscl", model, adversarial_share=0.5, **SMALL), tones, 0, "meta")
    for _ in range(2):
        assert learner._recipe.update(0.001).is_meta
