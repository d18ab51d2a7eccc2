"""The user's own torch modules, and ObGD for the user's own torch loop."""

import copy
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from streamx_core import AVG, InputError, NetworkFailed, Run, RunFailed, StreamAC, StreamQ, StreamTD, register_network
from streamx_core.config.signals import SIGNALS
from streamx_core.torch import ObGD
from tests.assertions import assert_same_steps
from tests.core.networks.torch_modules import make_layer_norm_mlp

OBSERVATION_SPACE, ACTION_SPACE = Box(-np.inf, np.inf, (4,)), Discrete(2)
OBSERVATIONS = np.random.default_rng(0).normal(size=(120, 4))


def train_on_observations(agent, observations=OBSERVATIONS):
    agent.begin(observations[0])
    return [agent.learn(agent.act(), x[0], x, False, False) for x in observations]


def make_q_agent(module=None, **settings):
    torch.manual_seed(0)
    return StreamQ(OBSERVATION_SPACE, ACTION_SPACE, 500, critic=module or make_layer_norm_mlp((5,), 2), **settings)


@pytest.mark.parametrize(
    ("cls", "observations", "actions", "inputs", "outputs", "settings"),
    [
        (StreamAC, 4, ACTION_SPACE, (5, 5), (2, 1), {}),
        (StreamQ, 4, ACTION_SPACE, (None, 5), (None, 2), {}),
        (StreamQ, 4, ACTION_SPACE, (None, 5), (None, 2), {"optimizer": "backtracking", "critic_alpha": 0.004}),
        (AVG, 11, Box(-1, 1, (3,)), (11, 14), (6, 1), {"optimizer": "obgd"}),
    ],
)
def test_torch_mlp_matches_the_compiled_mlp(cls, observations, actions, inputs, outputs, settings):
    torch.manual_seed(0)
    task, rng = (Box(-np.inf, np.inf, (observations,)), actions, 500), np.random.default_rng(0)
    roles = zip(("actor", "critic"), inputs, outputs, strict=True)
    modules = {role: make_layer_norm_mlp((size,), out) for role, size, out in roles if size}

    def get_weights():
        named = ((role, *item) for role, module in modules.items() for item in module.state_dict().items())
        return {f"{role}.{int(name[0]) // 3}{name[1:]}": tensor.clone() for role, name, tensor in named}

    compiled_agent, initial = cls(*task, hidden=(32, 32), normalization="layer", **settings), get_weights()
    compiled_agent.load_state_dict(initial)
    stream = rng.normal(size=(120, observations))
    for compiled, adapted in zip(
        train_on_observations(compiled_agent, stream),
        train_on_observations(cls(*task, **modules, **settings), stream),
        strict=True,
    ):
        for name in SIGNALS:
            extra_tolerance = 1e-5 / abs(compiled["td_error"]) if name == "xi" else 0
            assert adapted[name] == pytest.approx(compiled[name], rel=1e-3, abs=1e-4 + extra_tolerance, nan_ok=True), (
                name
            )
    for name, tensor in get_weights().items():
        np.testing.assert_allclose(tensor, compiled_agent.state_dict()[name], atol=1e-4)
        assert not torch.equal(tensor, initial[name])


def test_a_module_keeps_learning_through_zero_grad_no_grad_and_deepcopy():
    module = make_layer_norm_mlp((5,), 2)
    agent = make_q_agent(module)
    clone = copy.deepcopy(agent)
    module.zero_grad()
    with torch.no_grad():
        signals = train_on_observations(agent)
    learned = copy.deepcopy(module.state_dict())
    np.testing.assert_equal(train_on_observations(clone), signals)
    np.testing.assert_equal(module.state_dict()["6.weight"].numpy(), learned["6.weight"].numpy())
    np.testing.assert_equal(agent.state_dict()["critic.6.weight"], learned["6.weight"].numpy())


def test_frozen_and_unused_parameters_are_unchanged():
    module = make_layer_norm_mlp((5,), 2)
    module[0].bias.requires_grad_(False)
    module.unused = nn.Parameter(torch.ones(32))
    before = copy.deepcopy(module)
    train_on_observations(make_q_agent(module))
    assert torch.equal(module[0].bias, before[0].bias)
    assert torch.equal(module.unused, before.unused)
    assert not torch.equal(module[0].weight, before[0].weight)


class StatefulLinear(nn.Linear):
    def __init__(self):
        super().__init__(5, 2)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


class RandomLinear(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.rand(2)


@pytest.mark.parametrize(
    ("module", "settings", "message"),
    [
        (nn.Linear(4, 2), {}, r"critic: given a tensor of shape \(1, 5\), the module raised .*time feature"),
        (nn.Linear(5, 3), {}, "returns 3 outputs; expected 2"),
        (nn.Linear(5, 2).double(), {}, "must be float32 on the CPU"),
        (nn.Linear(5, 2).requires_grad_(False), {}, "no trainable parameters"),
        (StatefulLinear(), {}, "keeps state between calls"),
        (RandomLinear(5, 2), {}, "is random"),
        (len, {}, "expected a torch.nn.Module"),
        (nn.Linear(5, 2), {"hidden": (8,)}, "hidden: applies only to built-in networks"),
        (nn.Linear(5, 2), {"actor": nn.Linear(5, 2)}, "Stream Q has no actor"),
    ],
)
def test_incompatible_module_is_rejected(module, settings, message):
    with pytest.raises(InputError, match=message):
        make_q_agent(module, **settings)


def test_a_module_belongs_to_one_learner():
    body = nn.Linear(4, 8)
    with pytest.raises(InputError, match="shares parameters"):
        StreamAC(
            OBSERVATION_SPACE,
            ACTION_SPACE,
            actor=nn.Sequential(body, nn.Linear(8, 2)),
            critic=nn.Sequential(body, nn.Linear(8, 1)),
        )
    module = make_layer_norm_mlp((5,), 2)
    initial = make_q_agent(module)
    make_q_agent(module)
    with pytest.raises(NetworkFailed, match="given to another agent"):
        train_on_observations(initial)


def make_hooked_factory(hook, call_index):
    """Return a factory like `make_layer_norm_mlp`, whose module calls `hook` in forward pass `call_index`."""

    def make_module(shape, outputs):
        module, calls = make_layer_norm_mlp(shape, outputs), iter(range(10**9))
        module.register_forward_hook(lambda *_: hook() if next(calls) == call_index else None)
        return module

    return make_module


def test_module_exception_is_raised_and_corrupts_no_weight():
    agent = make_q_agent(make_hooked_factory(lambda: 1 / 0, 31)((5,), 2))
    agent.begin(OBSERVATIONS[0])
    with pytest.raises(NetworkFailed, match="critic's module raised ZeroDivisionError"):  # noqa: PT012
        for x in OBSERVATIONS:
            before = agent.state_dict()
            agent.learn(agent.act(), 1.0, x, False, False)
    np.testing.assert_array_equal(agent.state_dict()["critic.6.weight"], before["critic.6.weight"])
    assert np.isfinite([signals["td_error"] for signals in train_on_observations(agent)]).all()

    register_network("raising", make_hooked_factory(lambda: 1 / 0, 100))
    with pytest.raises(RunFailed, match=r"step \d\d: the actor's module raised ZeroDivisionError"):
        Run({"actor_network": "raising"}).advance(1_000)


def test_ctrl_c_inside_a_module_waits_for_the_end_of_the_step(request):
    # A shell starts a job in the background with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    register_network("interrupted", make_hooked_factory(lambda: os.kill(os.getpid(), signal.SIGINT), 100))
    run, reference = Run({"actor_network": "interrupted"}), Run({"actor_network": "own"})
    with pytest.raises(KeyboardInterrupt):
        run.advance(100_000)
    assert 0 < run.step < 1_000
    reference.advance(run.step)
    assert_same_steps(run.advance(50), reference.advance(50))


@pytest.mark.slow
def test_minatars_network_is_as_published_and_is_probed():
    run = Run({"agent": "stream-q", "env": "MinAtar/Breakout-v1", "probe_interval": 200})
    state = run.state_dict()
    for layer, shape in enumerate([(16, 4, 3, 3), (128, 1024), (3, 128)]):
        weight = state[f"critic.{layer}.weight"]
        assert weight.shape == shape
        assert ((weight == 0).reshape(len(weight), -1).sum(axis=1) == np.ceil(0.9 * weight[0].size)).all()
    assert (run.advance(201).samples["critic_rank"][-1] > 1).tolist() == [True, True]
    assert_same_steps(run.fork().advance(50), run.advance(50))


def test_the_compiled_agents_do_not_import_torch():
    code = "import sys, streamx_core; streamx_core.Run({}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("maximize", [False, True])
def test_obgd_in_a_torch_loop_learns_as_stream_td_does(maximize):
    torch.manual_seed(0)
    value = make_layer_norm_mlp((5,), 1)
    agent = StreamTD(OBSERVATION_SPACE, ACTION_SPACE, 500, hidden=(32, 32))
    agent.load_state_dict({f"critic.{int(name[0]) // 3}{name[1:]}": w for name, w in value.state_dict().items()})
    optimizer, done = ObGD([{"params": layer.parameters()} for layer in value[::3]], maximize=maximize), True
    for step, observation in enumerate(OBSERVATIONS):
        if done:
            agent.begin(-observation)
        x, done = torch.tensor(agent.state_dict()["features"]), step % 25 == 24
        signals = agent.learn(None, observation[0], observation, done, False)
        next_x = torch.tensor(agent.state_dict()["features"])
        delta = signals["scaled_reward"] + 0.99 * (not done) * value(next_x) - value(x)
        optimizer.zero_grad()
        (value(x) if maximize else -value(x)).backward()
        assert optimizer.step(delta, reset=done) == pytest.approx(signals["critic_scale"], rel=1e-3)
        if step == 60:
            saved, optimizer = optimizer.state_dict(), ObGD([{"params": layer.parameters()} for layer in value[::3]])
            optimizer.load_state_dict(saved)
    np.testing.assert_allclose(value[3].weight.detach(), agent.state_dict()["critic.1.weight"], atol=1e-5)


def test_obgd_rejects_non_finite_input_and_changes_nothing():
    weight = nn.Parameter(torch.ones(3))
    optimizer = ObGD([weight])
    for gradient, delta, cause in ((1.0, np.nan, "delta"), (np.inf, 1.0, "a gradient")):
        weight.grad = torch.full((3,), gradient)
        with pytest.raises(InputError, match=cause):
            optimizer.step(delta)
    weight.grad = torch.ones(3)
    assert optimizer.step(1.0) == pytest.approx(1 / 6)
    assert weight.tolist() == pytest.approx([5 / 6] * 3)
    with pytest.raises(InputError, match="gamma"):
        ObGD([weight], gamma=1.5)


class InputRescalingMLP(nn.Module):
    def __init__(self, inputs, outputs, in_place):
        super().__init__()
        torch.manual_seed(0)
        self.layers, self.in_place = make_layer_norm_mlp((inputs,), outputs), in_place

    def forward(self, x):
        return self.layers(x.div_(4) if self.in_place else x / 4)


@pytest.mark.parametrize(
    "make_agent",
    [
        lambda in_place: make_q_agent(InputRescalingMLP(5, 2, in_place)),
        lambda in_place: AVG(
            Box(-np.inf, np.inf, (11,)),
            Box(-1, 1, (3,)),
            500,
            actor=InputRescalingMLP(11, 6, in_place),
            critic=InputRescalingMLP(14, 1, in_place),
        ),
    ],
)
def test_a_module_may_change_its_input_in_place(make_agent):
    in_place, copying = make_agent(True), make_agent(False)
    observations = np.random.default_rng(0).normal(size=(30, len(copying.state_dict()["obs_stats.mean"])))
    np.testing.assert_equal(train_on_observations(in_place, observations), train_on_observations(copying, observations))


class ElementwiseGain(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(shape))

    def forward(self, x):
        return x * self.weight


@pytest.mark.parametrize("normalization", [nn.LayerNorm, nn.RMSNorm, ElementwiseGain])
@pytest.mark.parametrize("init", ["sparse", "orthogonal"])
def test_init_leaves_the_gains_of_a_multidimensional_normalization(normalization, init):
    module = nn.Sequential(
        nn.Linear(5, 44), nn.Unflatten(1, (4, 11)), normalization((4, 11)), nn.Flatten(), nn.Linear(44, 2)
    )
    state = make_q_agent(module, init=init).state_dict()
    assert (state["critic.2.weight"] == 1).all()
    assert not state["critic.0.bias"].any()
