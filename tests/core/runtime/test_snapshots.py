"""A snapshot of a released version is migrated. One with other array names is rejected, never partly loaded."""

import json
import re
from functools import reduce
from operator import getitem

import numpy as np
import pytest

from streamx_core import NotRestorable, Run
from streamx_core.config.plugin_usage import RELEASED_OPTIMIZERS
from streamx_core.runtime.snapshot import Snapshot
from streamx_core.runtime.snapshot_migration import migrate_snapshot
from streamx_core.store.checkpoints import iter_checkpoints
from streamx_core.store.folder import RunFolder
from tests.fixtures.archives import extract_archive
from tests.fixtures.record_format_1 import RUNS

COMPILED_ENV_RUNS = [
    *(name for name in RUNS if name not in ("mujoco", "action-range", "torch")),
    *("series", "series-marker", "series-compact-dates", "series-thousands", "fork"),
]
WATCH, MONITOR = "memory.detector.watch.", "memory.detector.monitor."
# By run: names in format 1, and their current names. They are listed independently of the migration's patterns.
RENAMED_ARRAYS = {
    "stream-ac": {
        "diagnostics.watch_until": "diagnostics.dense_sampling_end",
        "probe.row": "probe.next_row",
        "probe.wait": "probe.countdown",
        "shift.noisy": "transform.has_noise",
        "shift.recent_actions": "transform.recent_actions",
    },
    "oracle": {"memory.bank.1.critic.0.weight": "memory.snapshots.1.critic.0.weight"},
    "detected": {
        "memory.detector.1.usual": "memory.detector.1.baseline_conflict",
        f"{WATCH}calm": f"{MONITOR}is_below_threshold",
        f"{WATCH}cells.count": f"{MONITOR}tree.cell_count",
        f"{WATCH}for_new.foreign_in_first_episode": f"{MONITOR}novelty.outlier_in_first_episode",
        f"{WATCH}for_new.glaring": f"{MONITOR}novelty.abrupt",
        f"{WATCH}for_new.lasting": f"{MONITOR}novelty.sustained",
        f"{WATCH}for_rivals.lead": f"{MONITOR}recurrence.log_ratio",
        f"{WATCH}since_review": f"{MONITOR}steps_since_update",
        f"{WATCH}starting": f"{MONITOR}is_episode_start",
        f"{WATCH}stay.excess": f"{MONITOR}segment.excess_conflict",
        f"{WATCH}stay.foreignness": f"{MONITOR}segment.outlier_score",
        f"{WATCH}transition.latest": f"{MONITOR}transition.last_observation",
    },
    "series": {
        "lens.distances": "preprocessor.offsets",
        "lens.reward_spikes.squares": "preprocessor.reward_clipper.sum_squares",
        "lens.spikes.latest": "preprocessor.input_clipper.last_change",
        "lens.unit": "preprocessor.reward_scale",
        "lens.units": "preprocessor.scales",
    },
}
RENAMED_FIELDS = {
    "agenda.given": "scheduler.submitted",
    "agenda.waiting": "scheduler.awaiting_trigger",
    "agenda.following": "scheduler.triggered",
    "agenda.receipts": "scheduler.results",
    "situation": "regime_state",
    "scorecard.unfound_since": "detection_metrics.undetected_change_step",
    "settings.tuning.lasting": "settings.schedule.base_values",
    "settings.tuning.temporary": "settings.schedule.overrides",
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return extract_archive(1, tmp_path_factory.mktemp("format-1"))


def remove_nulls(value):
    """A `set` has gained fields, which are null."""
    if isinstance(value, dict):
        return {key: remove_nulls(item) for key, item in value.items() if item is not None}
    return [*map(remove_nulls, value)] if isinstance(value, list) else value


def select_unchanged(arrays):
    """Return the arrays other than an optimizer's own, which are converted as they are loaded."""
    return {key: array for key, array in arrays.items() if not key.startswith(("optimizer.", "diagnostics.optimizer."))}


def get_field(record, path):
    return reduce(getitem, path.split("."), record)


@pytest.mark.parametrize("name", COMPILED_ENV_RUNS)
def test_a_format_1_checkpoint_loads_its_values_under_the_current_names(archive, name):
    directory = RunFolder(archive / "runs" / name)
    stored = next(iter_checkpoints(directory, 10**9)).snapshot
    # Unlike a resume, `restore` cannot fall back to a replay from the seed.
    loaded, migrated = Run.restore(directory.spec, stored).snapshot(), migrate_snapshot(stored)

    np.testing.assert_equal(*(select_unchanged(snapshot.arrays) for snapshot in (loaded, migrated)))
    for network in ("actor", "critic"):
        if (kind := stored.arrays.get(f"optimizer.{network}.gathered_by")) is not None:
            prefix = f"optimizer.{network}.{RELEASED_OPTIMIZERS[int(kind)]}"
            assert loaded.arrays[f"{prefix}.update_count"] == stored.arrays[f"optimizer.{network}.updates"]
            for field in ("mean", "magnitude"):
                entries = [
                    array.ravel()
                    for key, array in loaded.arrays.items()
                    if key.startswith(prefix) and key.endswith(field)
                ]
                flat, parts = stored.arrays[f"optimizer.{network}.{field}"].ravel(), np.concatenate([[], *entries])
                np.testing.assert_array_equal(np.sort(parts[parts != 0]), np.sort(flat[flat != 0]))
    for old_name, new_name in RENAMED_ARRAYS.get(name, {}).items():
        np.testing.assert_array_equal(loaded.arrays[new_name], stored.arrays[old_name], err_msg=new_name)

    stored_record, loaded_record = json.loads(stored.record), json.loads(loaded.record)
    for old_path, new_path in RENAMED_FIELDS.items():
        new, old = get_field(loaded_record, new_path), get_field(stored_record, old_path)
        assert remove_nulls(new) == remove_nulls(old), new_path
    if name == "stream-ac":
        assert loaded_record["scheduler"]["cycle"]["switch_count"] == stored_record["agenda"]["cycle"]["done"] > 0


@pytest.mark.parametrize("prefix", ["critic.", "position.", "memory.detector.", "env."])
def test_a_missing_or_unknown_array_is_an_error(prefix):
    run = Run({"memory": "detected"})
    run.advance(200)
    snapshot = run.snapshot()
    name = max((name for name in snapshot.arrays if name.startswith(prefix)), key=len)
    without = {key: array for key, array in snapshot.arrays.items() if key != name}
    with pytest.raises(NotRestorable, match=f"has no array .*{re.escape(name.removeprefix(prefix))}"):
        Run.restore(run.spec, Snapshot(without, snapshot.record))
    with pytest.raises(NotRestorable, match=r"has the unknown array .*renamed"):
        Run.restore(run.spec, Snapshot(snapshot.arrays | {f"{prefix}renamed": snapshot.arrays[name]}, snapshot.record))
