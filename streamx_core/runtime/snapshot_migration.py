"""Renames the arrays and fields of a released version's snapshot or checkpoint to their current names."""

import json
import re
from typing import Any

from streamx_core.runtime.snapshot import SNAPSHOT_VERSION, Snapshot

# From version 1. Each pattern is applied to the name of every array, in this order.
_ARRAY_RENAMES: dict[str, str] = {
    r"^probe\.wait$": "probe.countdown",
    r"^probe\.row$": "probe.next_row",
    r"^diagnostics\.watch_until$": "diagnostics.dense_sampling_end",
    r"^memory\.bank\.": "memory.snapshots.",
    r"^(memory\.detector\.\d+)\.usual$": r"\1.baseline_conflict",
    r"^memory\.detector\.watch\.": "memory.detector.monitor.",
    r"\.monitor\.transition\.latest$": ".monitor.transition.last_observation",
    r"\.monitor\.cells\.count$": ".monitor.tree.cell_count",
    r"\.monitor\.cells\.": ".monitor.tree.",
    r"\.monitor\.for_new\.glaring$": ".monitor.novelty.abrupt",
    r"\.monitor\.for_new\.lasting$": ".monitor.novelty.sustained",
    r"\.monitor\.for_new\.foreign": ".monitor.novelty.outlier",
    r"\.monitor\.for_rivals\.lead$": ".monitor.recurrence.log_ratio",
    r"\.monitor\.for_rivals\.": ".monitor.recurrence.",
    r"\.monitor\.stay\.foreignness$": ".monitor.segment.outlier_score",
    r"\.monitor\.stay\.excess$": ".monitor.segment.excess_conflict",
    r"\.monitor\.stay\.": ".monitor.segment.",
    r"\.monitor\.starting$": ".monitor.is_episode_start",
    r"\.monitor\.calm$": ".monitor.is_below_threshold",
    r"\.monitor\.since_review$": ".monitor.steps_since_update",
    r"^shift\.noisy$": "transform.has_noise",
    r"^shift\.": "transform.",
    r"^(lens\.\w*spikes)\.squares$": r"\1.sum_squares",
    r"^(lens\.\w*spikes)\.latest$": r"\1.last_change",
    r"^lens\.spikes\.": "preprocessor.input_clipper.",
    r"^lens\.reward_spikes\.": "preprocessor.reward_clipper.",
    r"^lens\.distances$": "preprocessor.offsets",
    r"^lens\.units$": "preprocessor.scales",
    r"^lens\.unit$": "preprocessor.reward_scale",
    r"^lens\.": "preprocessor.",
}
# From version 1: the dotted path of a field in the record, and its new name. Parents come after their children.
_FIELD_RENAMES: dict[str, str] = {
    "settings.tuning.lasting": "base_values",
    "settings.tuning.temporary": "overrides",
    "settings.tuning": "schedule",
    "agenda.given": "submitted",
    "agenda.waiting": "awaiting_trigger",
    "agenda.following": "triggered",
    "agenda.receipts": "results",
    "agenda.cycle.done": "switch_count",
    "agenda": "scheduler",
    "situation": "regime_state",
    "scorecard.unfound_since": "undetected_change_step",
    "scorecard": "detection_metrics",
}


def migrate_snapshot(snapshot: Snapshot) -> Snapshot:
    # The record can be large, and the current version writes its number first.
    if snapshot.record.startswith(f'{{"version":{SNAPSHOT_VERSION},'):
        return snapshot
    record = json.loads(snapshot.record)
    if "version" in record:
        return snapshot
    for path, new_name in _FIELD_RENAMES.items():
        _rename_field(record, path.split("."), new_name)
    return Snapshot({_rename_array(name): array for name, array in snapshot.arrays.items()}, json.dumps(record))


def _rename_array(name: str) -> str:
    for pattern, replacement in _ARRAY_RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _rename_field(fields: dict[str, Any] | None, path: list[str], new_name: str) -> None:
    if fields is not None:
        if len(path) > 1:
            _rename_field(fields[path[0]], path[1:], new_name)
        else:
            fields[new_name] = fields.pop(path[0])
