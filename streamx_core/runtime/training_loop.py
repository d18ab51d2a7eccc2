"""The training loop. The same code is compiled for a compiled environment, and interpreted for any other."""

from collections.abc import Callable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from streamx_core.agents.base import Agent, StepStatus
from streamx_core.compiled.hooks import Hooks
from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.pointers import as_float32_pointer, as_float64_pointer, write_columns, write_record
from streamx_core.compiled.struct import Constant, Doubles, Floats, Struct, get_record_view, pack_struct
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.signals import SAMPLE_INTERVAL, compute_sample_stride
from streamx_core.diagnostics.plasticity import PlasticityProbe, compute_plasticity_metrics
from streamx_core.envs.classic.base import CompiledEnv
from streamx_core.envs.environment import Environment
from streamx_core.envs.regime_transform import RegimeTransform
from streamx_core.envs.series_env import SeriesPreprocessor
from streamx_core.protocol.block import Block, Columns
from streamx_core.runtime.transitions import TransitionCapture

# Compiled code cannot be interrupted, so steps run in chunks of about this many weight updates, to notice Ctrl-C.
_MAX_CHUNK_COST = 1_000_000_000


@jitable
def _run_steps(pipeline: Any, env: Environment, step_count: int, in_episode: bool) -> StepStatus:
    """Run `step_count` steps, or stop at the first status other than OK. Return the last status."""
    observation, action, status = pipeline.observation, pipeline.action, StepStatus.OK
    for _ in range(step_count):
        if not in_episode:
            env.reset(observation)
            status = pipeline.begin_episode()
            if status != StepStatus.OK:
                break
        pipeline.select_action()
        reward, terminated, truncated = env.step(action, observation)
        status = pipeline.process_transition(reward, terminated, truncated)
        if status != StepStatus.OK:
            break
        in_episode = not (terminated or truncated)
    return status


class OutputBuffer(Struct):
    """The addresses of the NumPy arrays that receive the current block's signals and samples, and their fill counts."""

    def __init__(self) -> None:
        self.columns_address = self.capacity = self.row_count = 0
        self.samples_address = self.sample_count = 0
        self.extra_values_address = self.extra_count = self.extra_offset = 0
        """The float64 values of the signals beyond `SIGNALS`, and the offset in a row of their float32 columns."""

    def write_row(self, signals: Struct) -> None:
        write_columns(signals, self.columns_address, self.capacity, self.row_count)
        values = as_float64_pointer(self.extra_values_address)
        columns = as_float32_pointer(self.columns_address + self.extra_offset * self.capacity)
        for index in range(self.extra_count):
            columns[index * self.capacity + self.row_count] = values[index]
        self.row_count += 1


class SampleRecord(Struct):
    """The value of each of `SAMPLES` at one step."""

    stride: Constant

    def __init__(self, agent: Agent) -> None:
        self.step = 0
        self.stride = compute_sample_stride(len(agent.observation))
        dimension_count = len(agent.observation[:: self.stride])
        self.obs_mean, self.obs_std, self.obs_mean_staleness, self.obs_std_staleness = np.zeros(
            (4, dimension_count), "f4"
        )
        layers = {name: len(learner.network.get_activations()) for name, learner in agent.get_learners().items()}
        for metric in ("rank", "stuck_share"):
            for name in ("actor", "critic"):
                setattr(self, f"{name}_{metric}", np.full(layers.get(name) or 1, np.nan, "f4"))


class StepPipeline(Struct):
    """The agent's side of a step: applies the regime's transformations, calls the agent, and records its signals."""

    # The agent's state is saved separately, so that its keys are those of `state_dict()`.
    derived_fields = ("grain", "output", "observation", "action", "agent", "capture")

    def __init__(self, agent: Agent, transform: RegimeTransform, spec: RunSpec) -> None:
        self.regime, self.grain = 0, spec.grain
        self.output, self.formulas = OutputBuffer(), Hooks()
        self.observation = np.zeros_like(agent.observation)
        self.action = np.zeros_like(agent.action)
        self.transform = transform
        self.sample = SampleRecord(agent)
        self.probe = PlasticityProbe(len(agent.features), spec.probe_interval)
        self.agent = agent
        self.capture = TransitionCapture(agent)

    def update_sample(self) -> None:
        sample, normalizer, recent = self.sample, self.agent.obs_stats, self.agent.diagnostics.observations
        sample.step = self.agent.position.step
        for index in range(len(sample.obs_mean)):
            i = index * sample.stride
            sample.obs_mean[index], sample.obs_std[index] = normalizer.get_mean(i), normalizer.get_std(i)
            sample.obs_mean_staleness[index] = recent.compute_mean_staleness(normalizer, i)
            sample.obs_std_staleness[index] = recent.compute_std_staleness(normalizer, i)

    def record_activations(self) -> None:
        self.agent.record_activations(self.probe)

    def begin_episode(self) -> StepStatus:
        self.transform.transform_observation(self.observation, self.agent.observation)
        return self.agent.begin_episode()

    def select_action(self) -> None:
        """Record a sample if one is due, and write the agent's transformed action to `self.action`."""
        agent, output, step = self.agent, self.output, self.agent.position.step
        # At a coarse grain, only the first sample of each recorded row is kept.
        if step % SAMPLE_INTERVAL == 0 and step % self.grain < SAMPLE_INTERVAL:
            self.update_sample()
            write_record(self.sample, output.samples_address, output.sample_count)
            output.sample_count += 1
        agent.ensure_forward_pass()
        agent.select_action()
        self.probe.observe_state(agent.features)
        self.transform.transform_action(agent.action, agent.position.episode_steps, self.action)

    def process_transition(self, reward: float, terminated: bool, truncated: bool) -> StepStatus:
        """Update the agent on `reward` and `self.observation`, and record its signals if the step completed."""
        agent, step = self.agent, self.agent.position.step
        self.capture.capture_step(agent, self.transform.transform_reward(reward), terminated, truncated)
        self.transform.transform_observation(self.observation, agent.observation)
        status = self.update_agent(self.transform.transform_reward(reward), terminated, truncated)
        if agent.position.step > step:
            agent.signals.regime = self.regime
            if self.formulas.call() and status == StepStatus.OK:
                status = StepStatus.CONDITION_MET
            self.output.write_row(agent.signals)
        return status

    def update_agent(self, reward: float, terminated: bool, truncated: bool) -> StepStatus:
        return self.agent.learn(reward, terminated, truncated)


class SeriesPipeline(StepPipeline):
    """Preprocesses a time series for the agent, and converts the agent's predictions to the target's units."""

    def __init__(
        self, agent: Agent, transform: RegimeTransform, spec: RunSpec, preprocessor: SeriesPreprocessor
    ) -> None:
        self.preprocessor = preprocessor
        super().__init__(agent, transform, spec)

    def begin_episode(self) -> StepStatus:
        self.transform.transform_observation(self.observation, self.agent.observation)
        self.preprocessor.level = self.transform.transform_reward(self.observation[self.preprocessor.data.target])
        self.preprocessor.transform_observation(self.agent.observation)
        return self.agent.begin_episode()

    def update_agent(self, reward: float, terminated: bool, truncated: bool) -> StepStatus:
        agent, preprocessor, signals, row = self.agent, self.preprocessor, self.agent.signals, self.agent.position.step
        # Read before the preprocessor sees the reward, which must not leak into the prediction.
        level, gain = preprocessor.level, preprocessor.get_prediction_gain(agent.gamma)
        last_value = self.transform.transform_reward(preprocessor.data.get_value(row, preprocessor.data.target))
        preprocessor.transform_observation(agent.observation)
        status = agent.learn(preprocessor.update_cumulant(reward), terminated, truncated)
        signals.reward, signals.prediction = reward, level + gain * signals.prediction
        signals.realised = self.transform.transform_reward(preprocessor.data.get_realised(row))
        signals.prediction_error = abs(signals.prediction - signals.realised)
        signals.last_value_error = abs(last_value - signals.realised)
        return status


class _CompiledLoop(Struct):
    def __init__(self, pipeline: StepPipeline, env: CompiledEnv) -> None:
        self.env = env
        self.pipeline = pipeline

    def run_steps(self, step_count: int) -> StepStatus:
        return _run_steps(self.pipeline, self.env, step_count, self.pipeline.agent.position.in_episode)


class TrainingLoop:
    """Runs steps, and collects their telemetry into blocks."""

    def __init__(
        self,
        agent: Agent,
        transform: RegimeTransform,
        env: Environment,
        spec: RunSpec,
        preprocessor: SeriesPreprocessor | None,
    ) -> None:
        self.pipeline = (
            SeriesPipeline(agent, transform, spec, preprocessor)
            if preprocessor
            else StepPipeline(agent, transform, spec)
        )
        self._env = env
        self._root = pack_struct(_CompiledLoop(self.pipeline, env) if isinstance(env, CompiledEnv) else self.pipeline)
        row = get_record_view(agent.signals).dtype
        self._row_bytes = row.itemsize
        self._columns = [(name, dtype, offset) for name, (dtype, offset, *_) in (row.fields or {}).items()]
        self._sample = get_record_view(self.pipeline.sample)
        self._sample_chunks: list[Any] = []
        # Samples are copied twice when a block is closed.
        self._sample_bytes_per_step = 3 * self._sample.nbytes / max(SAMPLE_INTERVAL, spec.grain)
        cost_per_step = 10_000 + sum(learner.network.estimate_cost() for learner in agent.get_learners().values())
        self.max_chunk_steps = _MAX_CHUNK_COST // cost_per_step + 1

    @property
    def bytes_per_step(self) -> float:
        return self._row_bytes + self._sample_bytes_per_step

    def add_columns(self, names: Sequence[str], values: Doubles) -> None:
        """Record `values`, an array that is updated in place, under `names`. Call it once, before the first block."""
        output, offset = self.pipeline.output, self._row_bytes
        output.extra_values_address, output.extra_count, output.extra_offset = values.ctypes.data, len(names), offset
        self._columns += [(name, np.dtype("f4"), offset + 4 * index) for index, name in enumerate(names)]
        self._row_bytes += 4 * len(names)

    @cached_property
    def _step_function(self) -> Callable[[int], StepStatus]:
        compile_method = self.pipeline.agent.compile_method
        if isinstance(self._root, _CompiledLoop):
            return compile_method(self._root.run_steps, release_gil=True)
        pipeline, env, position = self.pipeline, self._env, self.pipeline.agent.position
        kernels = SimpleNamespace(
            begin_episode=compile_method(pipeline.begin_episode),
            select_action=compile_method(pipeline.select_action),
            process_transition=compile_method(pipeline.process_transition),
            observation=pipeline.observation,
            action=pipeline.action,
        )

        def run_in_python(step_count: int) -> StepStatus:
            try:
                with env.isolate_generators():
                    return _run_steps(kernels, env, step_count, position.in_episode)
            except KeyboardInterrupt:
                # The step may be half done. Starting a new episode avoids learning from an invalid transition.
                pipeline.agent.end_episode()
                raise

        return run_in_python

    @cached_property
    def _record_activations(self) -> Callable[[], None]:
        return self.pipeline.agent.compile_method(self.pipeline.record_activations)

    def compile(self) -> None:
        _ = self._step_function, self._record_activations

    def compute_activations(self) -> dict[str, list[Floats]]:
        """Return each network's hidden activations, as states × units, on the states that the probe has stored."""
        is_stored = self.pipeline.probe.states.any(axis=1)
        return {name: [layer[is_stored] for layer in layers] for name, layers in self._run_probe().items()}

    def _run_probe(self) -> dict[str, list[Floats]]:
        self._record_activations()
        return {name: learner.network.get_activations() for name, learner in self.pipeline.agent.get_learners().items()}

    def measure_plasticity(self) -> None:
        """Measure each layer's rank and stuck units. Samples repeat the result until the next measurement."""
        for name, layers in self._run_probe().items():
            if layers:
                self._sample[f"{name}_rank"], self._sample[f"{name}_stuck_share"] = compute_plasticity_metrics(layers)

    def open_block(self, steps: int) -> None:
        # An odd number of cache lines per column, so that the columns do not map to the same cache set.
        capacity = 16 * (steps // 16 + 1 | 1)
        self._column_memory = np.empty(capacity * self._row_bytes, np.uint8)
        output = self.pipeline.output
        output.columns_address, output.capacity, output.row_count = self._column_memory.ctypes.data, capacity, 0

    def run_steps(self, step_count: int) -> StepStatus:
        """Run up to `step_count` steps into the open block, which must have the capacity. Return the last status."""
        output, samples = self.pipeline.output, np.empty(step_count // SAMPLE_INTERVAL + 1, self._sample.dtype)
        output.samples_address, output.sample_count = samples.ctypes.data, 0
        try:
            return self._step_function(step_count)
        finally:
            self._sample_chunks.append(samples[: output.sample_count].tobytes())

    def record_sample(self) -> None:
        self.pipeline.update_sample()
        self._sample_chunks.append(self._sample.tobytes())

    def repeat_sample(self) -> None:
        """Record the last sample again, when the state has not changed since."""
        self._sample_chunks.append(self._sample_chunks[-1])

    def close_block(self) -> Block:
        rows, capacity = self.pipeline.output.row_count, self.pipeline.output.capacity
        columns: Columns = {
            name: np.ndarray(rows, dtype, self._column_memory, offset * capacity)
            for name, dtype, offset in self._columns
        }
        samples = np.frombuffer(b"".join(self._sample_chunks), self._sample.dtype)
        self._sample_chunks.clear()
        del self._column_memory
        return Block(columns, {name: samples[name].copy() for name in samples.dtype.names or ()})
