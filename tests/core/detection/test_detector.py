"""The detector alone, on synthetic edge cases."""

import numpy as np
import pytest
from gymnasium.spaces import Box

from streamx_core.compiled.kernel import compile_kernel
from streamx_core.compiled.struct import Struct, pack_struct
from streamx_core.detection.detector import ChangeDetector
from streamx_core.detection.monitor import ChangeMonitor
from streamx_core.learning.task_spec import TaskSpec


class MonitorSignals(Struct):
    def __init__(self):
        self.surprise = self.change_evidence = 0.0


class MonitorDriver(Struct):
    def __init__(self, shape):
        task = TaskSpec(Box(-np.inf, np.inf, shape), Box(-1, 1, (1,)), None)
        self.monitor, self.signals = ChangeMonitor(task), MonitorSignals()
        self.observation, self.action = np.zeros(task.observation_size), np.zeros(1)

    def step(self, reward: float, is_episode_start: bool) -> bool:
        if is_episode_start:
            self.monitor.begin_episode(self.observation)
            return False
        return self.monitor.process_step(self.action, reward, self.observation, self.signals)


def detect_changes(steps, simulate_step, shape=(3,)):
    """`simulate_step(step, state, action)` returns the next state and observation. Episodes last 200 steps."""
    driver, rng, detections = pack_struct(MonitorDriver(shape)), np.random.default_rng(0), []
    detector, run_step = ChangeDetector(driver.monitor, 4), compile_kernel(driver.step)
    for step in range(steps):
        if step % 200 == 0:
            state, driver.observation = simulate_step(step, rng.normal(0, 0.1), 0.0)
            run_step(0.0, True)
        driver.action = action = rng.uniform(-1, 1)
        state, driver.observation = simulate_step(step, state + rng.normal(0, 0.01), action)
        if run_step(1.0, False) and (change := detector.update()):
            detections.append((step, change.kind))
        assert np.isfinite(driver.signals.change_evidence)
    return detections


def compute_next_state(step, state, action):
    return 0.9 * state + (-0.3 if 4_000 <= step < 8_000 else 0.3) * action


def assert_detected_and_recognized(detections):
    assert [kind for _, kind in detections] == ["new", "known"]
    assert 4_000 <= detections[0][0] < 4_300
    assert 8_000 <= detections[1][0] < 8_050


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-4, 0), (1e100, 0), (1, 1_000)])
def test_units_constants_and_copies_do_not_matter(scale, offset):
    def simulate_step(*arguments):
        state = compute_next_state(*arguments)
        return state, np.array([state, 0, state]) * scale + offset

    assert_detected_and_recognized(detect_changes(9_000, simulate_step))


def test_every_pixel_of_an_image_is_used():
    def simulate_step(*arguments):
        state, image = compute_next_state(*arguments), np.zeros(64)
        image[-1] = state
        return state, image

    assert_detected_and_recognized(detect_changes(9_000, simulate_step, (8, 8)))


def test_slowly_shifting_state_distribution_is_not_a_change():
    def simulate_step(step, state, action):
        state += 0.1 * (step / 2_000 - state) + 0.3 * action * np.cos(state)
        return state, [state, np.sin(state), state**2]

    assert detect_changes(20_000, simulate_step) == []


def test_single_outlier_is_not_a_change():
    def simulate_step(step, state, action):
        state = 0.9 * state + 0.3 * action
        return state, [state, 0, 1e139 if step == 3_333 else 0]

    assert detect_changes(9_000, simulate_step) == []
