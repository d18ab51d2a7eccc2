"""Commands that edit the learner's arrays: plugins', the plasticity commands, `layers` and `Run.load_state_dict`."""

import numpy as np
import pytest

from streamx_core import InputError, NotRestorable, Run, RunFailed
from tests.assertions import assert_same_steps
from tests.core.agents.standalone_loop import assert_same_state


def train_run(steps=333, **scenario):
    run = Run({"optimizer": "adam", **scenario})
    run.advance(steps)
    return run


def apply_and_compare(run, **command):
    """Return the state before and after `command`, and the keys that it changed."""
    before = run.state_dict()
    run.apply(command)
    after = run.state_dict()
    return before, after, {key for key in after if not np.array_equal(before[key], after[key])}


def test_plugin_command_takes_its_fields_and_changes_only_its_array(load_plugin):
    load_plugin("examples/jump_obgd.py")
    run = train_run()
    for fields, factor in (({}, 0.5), ({"factor": 0.1}, 0.1)):
        before, after, changed = apply_and_compare(run, command="scale_head", **fields)
        assert changed == {"actor.2.weight"}
        np.testing.assert_array_equal(after["actor.2.weight"], before["actor.2.weight"] * np.float32(factor))
        assert run.events[-1].summary == f"scale_head factor = {factor}"
    assert_same_steps(run.fork().advance(50), run.advance(50))


def test_rng_follows_from_the_seed_and_the_step(load_source):
    draws = load_source("""
        draws = []
        @register_command("draw")
        def draw(state, rng):
            draws.append(rng.random())
    """)["draws"]
    for seed, step in ((0, 5), (0, 5), (1, 5), (0, 6)):
        train_run(step, seed=seed).apply({"command": "draw"})
    assert draws[0] == draws[1]
    assert len(set(draws)) == 3 == len(draws) - 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("state['actor.9.weight'] *= 2", 'no entry "actor.9.weight". Did you mean'),
        ("state['actor.9.weight'] = 0", 'no entry "actor.9.weight"'),
        ("state['actor.2.bias'] = np.zeros(7)", r"actor.2.bias: expected the shape \(2,\)"),
        ("state['actor.2.bias'] += np.nan", "must be a finite number"),
        ("state['position.step'] += 1", "cannot change position.step"),
        ("return {'actor.2.bias': np.zeros(2)}", "must change `state` in place"),
        ("select_weights(state, ['critc'])", 'not "critc"'),
        ("1 / 0", r"raised ZeroDivisionError: .*plugin.py, line 7"),
    ],
)
def test_failing_command_is_rejected_or_fails_the_run_at_its_step(load_source, statement, message):
    load_source(f"""
        @register_command("broken")
        def broken(state, rng):
            state["critic.2.bias"] += 1
            {statement}
    """)
    run, untouched = train_run(), train_run()
    with pytest.raises(InputError, match=message):
        run.apply({"command": "broken"})
    assert run.events == []
    assert_same_steps(run.advance(20), untouched.advance(20))
    run.apply({"command": "broken", "at": 400})
    with pytest.raises(RunFailed, match=f"step 400: broken.*{message}") as raised:
        run.advance(100)
    assert (raised.value.block.steps, run.status) == (47, "failed")
    with pytest.raises(InputError, match=message):
        Run({"schedule": [{"command": "broken"}]})


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ({"command": "add_noise"}, "std: this field is required"),
        ({"command": "add_noise", "std": "much"}, "std: should be a valid number"),
        ({"command": "add_noise", "std": 1, "netwerk": "actor"}, 'Did you mean "network"'),
        ({"command": "add_noise", "std": 1, "network": "both"}, "network: should be 'actor' or 'critic'"),
        ({"command": "add_noise", "std": 1, "layers": [0.5]}, r"layers\[0\]: should be a valid integer"),
        ({"command": "add_nose"}, 'Did you mean "add_noise"'),
        ({"command": "shrink_perturb", "shrink": 2}, "shrink: should be less than or equal to 1"),
        ({"command": "shrink_perturb", "layers": [3], "at": 9_000}, "has 3 layers, so expected -3 to 2, not 3"),
        ({"command": "clip_weights", "every": 5, "after": "switch_regime", "repeat": True}, '"every" or "repeat"'),
        ({"command": "reset", "parts": ["actor"], "layers": [-4]}, "expected -3 to 2, not -4"),
        ({"command": "reset", "parts": ["obs_stats"], "layers": [0]}, "there are no layers in obs_stats"),
        ({"command": "reset", "parts": ["actor"], "layers": []}, "layers: .*at least 1"),
    ],
)
def test_invalid_field_is_rejected(load_plugin, command, message):
    load_plugin("valid_plugin.py")
    with pytest.raises(InputError, match=message):
        Run({"plugin_signals": []}).apply(command)


def list_layer_keys(network, layer, parts):
    names = {"weights": "{}.{}.{}", "trace": "{}_trace.{}.{}", "mean": "optimizer.{}.adam.{}.{}.mean"}
    names["magnitude"] = "optimizer.{}.adam.{}.{}.magnitude"
    return {names[part].format(network, layer, kind) for part in parts for kind in ("weight", "bias")}


def test_reset_and_restore_of_layers_leave_the_other_layers_alone():
    initial, run = Run({}).state_dict(), train_run()
    run.apply({"command": "save", "name": "a"})
    parts = ["critic", "critic_trace", "optimizer"]
    saved, after, changed = apply_and_compare(run, command="reset", parts=parts, layers=[-1])
    expected = list_layer_keys("critic", 2, ["weights", "trace", "mean", "magnitude"])
    assert changed == expected | list_layer_keys("actor", 2, ["mean", "magnitude"])
    assert all(np.array_equal(after[key], initial.get(key, 0 * after[key])) for key in changed)
    assert run.events[-1].summary == "reset critic, critic_trace, optimizer (layer -1)"
    run.advance(10)
    _, after, changed = apply_and_compare(run, command="restore", name="a", parts=["actor"], layers=[0, 1])
    assert changed == list_layer_keys("actor", 0, ["weights"]) | list_layer_keys("actor", 1, ["weights"])
    assert all(np.array_equal(after[key], saved[key]) for key in changed)


def test_shrink_perturb_scales_and_adds_noise():
    run = train_run()
    before, after, changed = apply_and_compare(run, command="shrink_perturb", shrink=0.5, noise=0.1, parts=["critic"])
    assert changed == {f"critic.{layer}.{kind}" for layer in range(3) for kind in ("weight", "bias")}
    noise = np.concatenate([(after[key] - 0.5 * before[key]).ravel() for key in sorted(changed)])
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.1), abs=0.01)
    assert apply_and_compare(run, command="shrink_perturb", layers=[-1])[2] == {
        key for network in ("actor", "critic") for key in list_layer_keys(network, 2, ["weights"])
    }


def test_clip_weights_bounds_each_layer_by_its_fan_in():
    before, after, _ = apply_and_compare(train_run(), command="clip_weights", bound=0.05)
    for layer, fan_in in enumerate((5, 32, 32)):
        for key in list_layer_keys("actor", layer, ["weights"]):
            limit = 0.05 / np.sqrt(fan_in)
            np.testing.assert_allclose(after[key], np.clip(before[key], -limit, limit), rtol=1e-6)


def test_recycle_units_redraws_exactly_the_dormant_units():
    run = train_run(2_000, probe_interval=1_000, normalization="none", init="dense")
    state = run.state_dict()
    # The units are then constantly zero, and all others are constantly active.
    for layer, unit in ((0, 3), (1, 7)):
        state[f"critic.{layer}.bias"][:] = 30
        state[f"critic.{layer}.weight"] = np.abs(state[f"critic.{layer}.weight"])
        state[f"critic.{layer}.weight"][unit] = state[f"critic.{layer}.bias"][unit] = 0
    run.load_state_dict(state)
    before, after, changed = apply_and_compare(run, command="recycle_units", parts=["critic"])
    assert not any("actor" in key for key in changed)
    for key in ("critic.{}.weight", "critic_trace.{}.weight", "optimizer.critic.adam.{}.weight.magnitude"):
        old, new = ([each[key.format(layer)] for layer in range(3)] for each in (before, after))
        old[0][3], old[1][7] = (new[0][3], new[1][7]) if key.startswith("critic.") else (0, 0)
        old[1][:, 3] = old[2][:, 7] = 0
        np.testing.assert_equal(new, old)
    assert (np.abs(after["critic.0.weight"][3]) > 0).all()
    assert np.abs(after["critic.0.weight"][3]).max() <= 5**-0.5


def test_periodic_command_repeats_until_cancelled_and_is_exact():
    schedule = [
        {"command": "shrink_perturb", "at": 50, "every": 100, "id": "p"},
        {"command": "cancel", "target": "p", "at": 420},
    ]
    run = Run({"schedule": schedule})
    run.advance(175)
    assert_same_steps(run.fork().advance(500), run.advance(500))
    assert [event.step for event in run.events] == [50, 150, 250, 350, 420]
    assert not run.pending


def test_load_state_dict_takes_the_parts_and_keeps_the_position():
    source, run = train_run(700), train_run(100, seed=1)
    position = {
        key: array for key, array in run.state_dict().items() if key.startswith(("position", "random", "features"))
    }
    with pytest.raises(InputError, match="expected the shape"):
        run.load_state_dict(source.state_dict() | {"critic.0.bias": np.zeros(3)})
    assert_same_state(run.state_dict(), train_run(100, seed=1).state_dict())
    run.load_state_dict(source.state_dict())
    assert_same_state(run.state_dict(), source.state_dict() | position)
    assert_same_steps(run.fork().advance(50), run.advance(50))
    with pytest.raises(NotRestorable, match="load_state_dict changed it at step 100"):
        run.scenario()
