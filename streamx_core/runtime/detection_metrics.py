"""Scores detections against the true regime changes, which the detector never sees."""

from pydantic import BaseModel, Field

from streamx_core.config.events import Detection, DetectionKind
from streamx_core.config.regimes import BASE
from streamx_core.protocol.run_info import DetectionScore


class DetectionMetrics(BaseModel):
    """The first detection between one true change and the next is a hit. Any other is a false alarm."""

    score: DetectionScore = DetectionScore()
    undetected_change_step: int | None = None
    opened_in: dict[int, str] = Field(default_factory=lambda: {0: BASE})
    """For each of the detector's regimes, the true regime at the time that it was created."""

    def record_change(self, step: int, regime: str) -> None:
        if step == 0:
            self.opened_in[0] = regime
            return
        self.score = self.score.model_copy(update={"changes": self.score.changes + 1})
        self.undetected_change_step = step

    def record_detection(self, kind: DetectionKind, regime: int, step: int, true_regime: str) -> Detection:
        score, delay = self.score, None
        if kind == "new":
            self.opened_in[regime] = true_regime
        # A merge corrects an earlier detection, which has been counted.
        if kind != "merged" and self.undetected_change_step is None:
            self.score = score.model_copy(update={"false_alarms": score.false_alarms + 1})
        elif kind != "merged" and self.undetected_change_step is not None:
            delay, self.undetected_change_step = step - self.undetected_change_step, None
            mean = (score.found * (score.mean_delay or 0) + delay) / (score.found + 1)
            self.score = score.model_copy(update={"found": score.found + 1, "mean_delay": mean})
        return Detection(kind=kind, regime=regime, opened_in=self.opened_in[regime], delay=delay)
