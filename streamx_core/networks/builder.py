"""Construction of an agent's networks, from their names or from the user's torch modules."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from streamx_core.compiled.struct import Floats
from streamx_core.config import agent_config
from streamx_core.config.agent_config import AgentConfig
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.extras import require_extra
from streamx_core.networks.footprint import Footprint, compute_mlp_footprint, require_training_memory
from streamx_core.networks.initializers import connect_layers, initialize_weights
from streamx_core.networks.mlp import MLP
from streamx_core.networks.network import Network

if TYPE_CHECKING:
    from torch.nn import Module

MAX_WEIGHTS = 100_000_000

NetworkFactory = Callable[[tuple[int, ...], int], "Module"]

BUILT_IN_NETWORKS = (agent_config.MLP, "minatar", "atari")
_network_factories: dict[str, NetworkFactory] = {}


def register_network(name: str, factory: NetworkFactory) -> None:
    """Register a network `name` for scenarios. `factory(input_shape, outputs)` must return a new torch module."""
    if name in BUILT_IN_NETWORKS:
        raise InputError(f"name: {quote_value(name)} is a built-in network. Choose another name")
    _network_factories[name] = factory


@dataclass(frozen=True)
class NetworkSpec:
    """The inputs and outputs that an agent requires of a network."""

    input_shape: tuple[int, ...]
    output_count: int
    head_count: int = 1
    """The number of parallel layers that the output layer counts as during initialization."""
    takes_action: bool = False


class NetworkBuilder:
    """`explicit_fields` are those of `config` that the user set. `modules` replace the named networks, by role."""

    def __init__(
        self,
        config: AgentConfig,
        explicit_fields: set[str],
        modules: Mapping[str, Module],
        seed: np.random.SeedSequence,
    ) -> None:
        self.config = config
        self._explicit_fields = explicit_fields
        self._modules = modules
        self._rng = np.random.default_rng(seed)

    def build_networks(self, **specs: NetworkSpec) -> list[Network]:
        """Return a network for each role in `specs`. They are built together, as an initializer may span all layers.

        A role other than "actor" and "critic" gets a network of the critic's kind.
        """
        config = self.config
        names = {
            role: None if role in self._modules else config.actor_network if role == "actor" else config.critic_network
            for role in specs
        }
        if "critic" in self._modules and (extra_roles := specs.keys() - {"actor", "critic"}):
            raise InputError(
                f"critic: this agent also needs a {min(extra_roles)} network of that kind. "
                "Register a factory with register_network, and pass its name as critic_network"
            )
        if not any(name in BUILT_IN_NETWORKS for name in names.values()):
            for field in sorted(self._explicit_fields & {"hidden", "normalization"}):
                raise InputError(f"{field}: applies only to built-in networks, and this agent has only custom modules")
        self._reject_shared_parameters()
        footprints, constructors = zip(
            *(self._plan_network(role, names[role], spec) for role, spec in specs.items()), strict=True
        )
        require_training_memory(footprints, max(math.prod(spec.input_shape) for spec in specs.values()))
        networks, layers = [construct() for construct in constructors], list[list[Floats]]()
        for (role, spec), network in zip(specs.items(), networks, strict=True):
            # A user's module keeps its initial weights, unless `init` is set explicitly.
            if names[role] in BUILT_IN_NETWORKS or "init" in self._explicit_fields:
                layers.append(self._zero_biases_and_get_weights(network, spec))
        if any(layers):
            initialize_weights(config.init, list(chain(*layers)), self._rng)
        for network_layers in layers if config.connect_layers else ():
            connect_layers(network_layers, self._rng)
        return networks

    def _reject_shared_parameters(self) -> None:
        parameter_ids = [set(map(id, getattr(module, "parameters", list)())) for module in self._modules.values()]
        if len(parameter_ids) == 2 and parameter_ids[0] & parameter_ids[1]:
            raise InputError("critic: it shares parameters with the actor; each needs its own weights and trace")

    def _zero_biases_and_get_weights(self, network: Network, spec: NetworkSpec) -> list[Floats]:
        """Zero the biases of `network`, and return the weight matrices to initialize."""
        views, gains, layers = network.get_parameter_views(network.weights), network.find_gains(), []
        for name, view in views.items():
            if name.endswith("weight") and view.ndim > 1 and name not in gains:
                layers.append(view)
                views.get(name.removesuffix("weight") + "bias", view)[...] = 0
        # The other initializers treat each unit independently.
        if self.config.init in ("erdos-renyi", "orthogonal") and layers and len(layers[-1]) == spec.output_count:
            return [*layers[:-1], *np.split(layers[-1], spec.head_count)]
        return layers

    def _plan_network(self, role: str, name: str | None, spec: NetworkSpec) -> tuple[Footprint, Callable[[], Network]]:
        """Return a network's size, and the function that allocates it."""
        if name == agent_config.MLP:
            widths = [int(np.prod(spec.input_shape)), *self.config.hidden, spec.output_count]
            _validate_weight_count("hidden", int(np.dot(widths[:-1], widths[1:])))
            shape = widths[0], self.config.hidden, spec.output_count
            return compute_mlp_footprint(*shape), lambda: MLP(*shape, self.config.normalization)
        if name is not None and name not in (known := [*BUILT_IN_NETWORKS, *_network_factories]):
            raise InputError(
                f"{role}_network: {format_unknown_name('this process', 'network', name, known)}. --plugin adds more"
            )
        require_extra("torch", "torch", needed_by=f"the {role}'s network")
        from torch.nn import Module

        from streamx_core.networks.torch_network import TorchNetwork
        from streamx_core.networks.torch_passes import ModulePasses

        module = self._modules[role] if name is None else self._make_named_module(role, name, spec)
        if not isinstance(module, Module):
            raise InputError(f"{role}: expected a torch.nn.Module, not {quote_value(module)}")
        passes = ModulePasses(module, role, spec.input_shape, spec.output_count, spec.takes_action)
        _validate_weight_count(role, passes.weight_count)
        return Footprint(passes.weight_count, sum(passes.activation_sizes), is_torch=True), lambda: TorchNetwork(passes)

    def _make_named_module(self, role: str, name: str, spec: NetworkSpec) -> Module:
        import torch

        from streamx_core.networks.convolutional import ConvolutionalNetwork

        def validate_size(weight_count: int) -> None:
            _validate_weight_count("hidden", weight_count)
            require_training_memory([Footprint(weight_count, is_torch=True)], math.prod(spec.input_shape))

        # A batch of one gains nothing from threads, and their number would change the last bits of a run.
        torch.set_num_threads(1)
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                torch.manual_seed(int(self._rng.integers(2**63)))
                if name in BUILT_IN_NETWORKS:
                    return ConvolutionalNetwork(name, spec.input_shape, spec.output_count, self.config, validate_size)
                module = _network_factories[name](spec.input_shape, spec.output_count)
                if any(map(torch.nn.parameter.is_lazy, module.parameters())):
                    # Lazy layers draw their weights on the first call, which has to come under the seed too.
                    module.eval()(torch.zeros(1, *spec.input_shape))
                return module
        except Exception as error:
            cause = error if isinstance(error, InputError) else f"{name} raised {type(error).__name__}: {error}"
            raise InputError(f"{role}_network: {cause}") from error


def _validate_weight_count(field: str, weight_count: int) -> None:
    if weight_count > MAX_WEIGHTS:
        raise InputError(f"{field}: a network of {weight_count:,} weights exceeds the limit of {MAX_WEIGHTS:,}")
