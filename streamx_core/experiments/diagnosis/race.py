"""The procedure of a diagnosis: screen every candidate, combine the leaders, and confirm on fresh replicas."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from streamx_core.config.commands import CycleRegimes, SwitchRegime
from streamx_core.errors import InputError
from streamx_core.experiments.diagnosis.answer import explain_winner, format_answer
from streamx_core.experiments.diagnosis.candidates import (
    CONTROL,
    Candidate,
    combine_leaders,
    list_built_in_candidates,
    only_edits_arrays,
)
from streamx_core.experiments.diagnosis.execution import TaskRunner, open_task_runner
from streamx_core.experiments.diagnosis.measures import Measure, Window, choose_measure
from streamx_core.experiments.diagnosis.replicas import Replica, ReplicaFactory
from streamx_core.experiments.diagnosis.trials import SEGMENT_COUNT, Trial, TrialTable
from streamx_core.protocol.block import Block
from streamx_core.protocol.diagnosis import MAX_REPLICAS, Diagnosis, DiagnosisRow
from streamx_core.runtime.run import Run
from streamx_core.runtime.snapshot import update_checksum

# The number of candidates that are left after each round of screening.
_FIRST_ROUND_SURVIVORS, _SECOND_ROUND_SURVIVORS, FINALIST_COUNT = 8, 4, 3
# A candidate joins combinations, and a combination is preferred to its member, if it is ahead at this two-sided level.
_COMBINATION_P_VALUE = 0.2
_MAX_LATE_FINALISTS = 3
# The pilot, the confirmation and the screening have disjoint seeds.
_PILOT_SEED, _FIRST_FRESH_SEED, _FIRST_SCREENING_SEED = 0, 1, 1 + MAX_REPLICAS
_UPDATE_INTERVAL_SECONDS = 0.15


class Race:
    """Diagnoses `run`, which it only reads. The constructor validates the request, and `iter_updates` does the work."""

    def __init__(self, run: Run, diagnosis: Diagnosis) -> None:
        if run.error is not None:
            raise InputError(f"the run has failed, at {run.error}. Diagnose an earlier step")
        self._run, replicas = run, diagnosis.request.replicas
        self._factory = ReplicaFactory(run, chain.from_iterable(diagnosis.request.candidates))
        self._window = Window.from_run(run, diagnosis.request.horizon)
        self._diagnosis = diagnosis.model_copy(update={"horizon": self._window.horizon})
        self._candidates = self._collect_candidates()
        self._finalists: list[Candidate] = []
        # A series has no randomness to average over, so each candidate runs once.
        self._is_series = run.spec.series is not None
        self._round_size = 1 if self._is_series else max(math.ceil(replicas / 6), 2)
        self._screening_seeds = range(_FIRST_SCREENING_SEED, _FIRST_SCREENING_SEED + 3 * self._round_size)
        self._fresh_seeds = range(_FIRST_FRESH_SEED, _FIRST_FRESH_SEED + replicas)
        self._trial_count, self._updated_at = 0, -math.inf

    def iter_updates(self, prepare: Callable[[], None] | None = None) -> Iterator[Diagnosis]:
        """Yield the results so far several times per second, and last the finished diagnosis."""
        yield self._diagnosis.model_copy(update={"stage": "Starting the replicas"})
        with open_task_runner(self._run, prepare) as run_tasks:
            (pilot,) = run_tasks([partial(self._factory.run_replica, Replica((), _PILOT_SEED), self._window)])
            self._measure = choose_measure(self._run, pilot.signals)
            self._table = TrialTable(self._measure.sign, uses_segments=self._is_series)
            for stage, candidates, seeds in self._iter_rounds():
                yield from self._run_round(run_tasks, stage, candidates, seeds)
        yield self._build_result(pilot.first_block)

    def _iter_rounds(self) -> Iterator[tuple[str, Sequence[Candidate], Sequence[int]]]:
        """Yield (stage, candidates, seeds) for each round. The caller runs a round before it takes the next."""
        size, seeds, field = self._round_size, self._screening_seeds, list(self._candidates)
        if self._is_series:
            yield "Trying every candidate", field, seeds[:1]
            yield "Combining the leaders", self._add_combinations(self._rank(field, seeds[:1]), seeds[:1]), seeds[:1]
            return
        if len(field) > FINALIST_COUNT:
            yield "Screening every candidate", field, seeds[:size]
            field = self._rank(field, seeds[:size])[:_FIRST_ROUND_SURVIVORS]
            yield "Screening the contenders", field, seeds[: 2 * size]
            field = self._rank(field, seeds[: 2 * size])
            field = field[:_SECOND_ROUND_SURVIVORS] + self._add_combinations(field, seeds[: 2 * size])
            yield "Combining the leaders", field, seeds
            field = self._rank(field, seeds)
            # The best single candidate is always a finalist, which shows what a combination adds to it.
            single = next(candidate for candidate in field if not candidate.members)
            field = [single, *(candidate for candidate in field if candidate is not single)][:FINALIST_COUNT]
        self._finalists = field
        yield "Confirming on fresh replicas", field, self._fresh_seeds
        # The finalists' fresh estimates can fall below that of a row which was screened out. It is then confirmed too.
        for _ in range(_MAX_LATE_FINALISTS):
            rows = self._build_rows(is_final=True)
            leader = next(iter(rows))
            if leader in self._finalists or all(row.verdict != "better" for row in rows.values()):
                break
            self._finalists = [*self._finalists, leader]
            yield "Confirming on fresh replicas", [leader], self._fresh_seeds

    def _run_round(
        self, run_tasks: TaskRunner, stage: str, candidates: Sequence[Candidate], seeds: Sequence[int]
    ) -> Iterator[Diagnosis]:
        # Seed by seed, so that every row appears early and their intervals narrow together.
        pairs = [(candidate, seed) for seed in seeds for candidate in (CONTROL, *candidates)]
        pairs = [pair for pair in pairs if not self._table.has_trial(*pair)]
        run_trial = partial(_run_trial, self._factory, self._measure, self._window)
        tasks = [partial(run_trial, index, Replica(arm.commands, seed)) for index, (arm, seed) in enumerate(pairs)]
        for index, trial in run_tasks(tasks):
            candidate, seed = pairs[index]
            self._table.add_trial(candidate, seed, trial)
            self._trial_count += 1
            if time.monotonic() - self._updated_at >= _UPDATE_INTERVAL_SECONDS:
                progress = min(self._trial_count / self._count_planned_trials(), 0.99)
                yield self._build_update(self._build_rows(is_final=False), stage=stage, progress=progress)
                self._updated_at = time.monotonic()

    def _collect_candidates(self) -> list[Candidate]:
        """Return the user's candidates, which must be valid, and the built-in ones that can change this run."""
        request, candidates = self._diagnosis.request, dict[str, Candidate]()
        for index, commands in enumerate(request.candidates):
            candidate = Candidate.from_commands(commands)
            try:
                self._changes_learner(candidate)
            except InputError as error:
                raise InputError(f"candidates[{index}]: {error}") from None
            candidates.setdefault(repr(candidate.commands), candidate)
        for candidate in list_built_in_candidates(self._run) if request.built_in else ():
            try:
                if self._changes_learner(candidate) or not only_edits_arrays(candidate):
                    candidates.setdefault(repr(candidate.commands), candidate)
            except InputError:
                continue  # It does not suit this agent.
        return list(candidates.values())

    def _changes_learner(self, candidate: Candidate) -> bool:
        """Return whether `candidate` changes the learner's arrays. Raises `InputError` if it is invalid."""
        with self._factory.open_run() as replica:
            before = update_checksum(0, replica.state_dict())
            for command in candidate.commands:
                replica.apply(command)
            return update_checksum(0, replica.state_dict()) != before

    def _rank(self, candidates: Sequence[Candidate], seeds: Sequence[int]) -> list[Candidate]:
        return sorted(candidates, key=lambda candidate: -self._table.estimate_effect(candidate, seeds).effect)

    def _add_combinations(self, ranked: Sequence[Candidate], seeds: Sequence[int]) -> list[Candidate]:
        estimates = {candidate: self._table.estimate_effect(candidate, seeds) for candidate in ranked}
        # A command's id could conflict with one of another candidate.
        leaders = [
            candidate
            for candidate, estimate in estimates.items()
            if estimate.effect > 0 and estimate.compute_p_value() < _COMBINATION_P_VALUE
            if all(command.id is None for command in candidate.commands)
        ]
        combinations = combine_leaders(leaders)
        self._candidates += combinations
        return combinations

    def _count_planned_trials(self) -> int:
        single_count = sum(not candidate.members for candidate in self._candidates)
        if self._is_series:
            return len(self._candidates) + 1
        screening_count = single_count + min(single_count, _FIRST_ROUND_SURVIVORS) + _SECOND_ROUND_SURVIVORS + 3
        screening_count += 3 * (len(self._candidates) - single_count)
        confirmation_count = (min(single_count, FINALIST_COUNT) + 1) * len(self._fresh_seeds)
        return confirmation_count + screening_count * self._round_size * (single_count > FINALIST_COUNT)

    def _build_rows(self, *, is_final: bool) -> dict[Candidate, DiagnosisRow]:
        """Return the row of each candidate that has a result, best first."""
        table, rows = self._table, {}
        for candidate in self._candidates:
            screening_seeds = table.get_paired_seeds(candidate, self._screening_seeds)
            fresh_seeds = table.get_paired_seeds(candidate, self._fresh_seeds)
            is_confirmed = len(fresh_seeds) >= min(len(screening_seeds) or 1, len(self._fresh_seeds))
            if seeds := fresh_seeds if is_confirmed else screening_seeds:
                estimate = table.estimate_effect(candidate, seeds)
                low, high = estimate.compute_interval()
                family_size = len(self._finalists if is_confirmed else self._candidates)
                rows[candidate] = DiagnosisRow(
                    **dict(table.summarize_branch(candidate, seeds)),
                    intervention=candidate.label,
                    commands=list(candidate.commands),
                    effect=estimate.effect,
                    ci_low=low,
                    ci_high=high,
                    verdict=estimate.compute_verdict(family_size) if is_final else "inconclusive",
                    confirmed=is_confirmed,
                )
        return dict(sorted(rows.items(), key=lambda item: -item[1].effect))

    def _build_update(self, rows: dict[Candidate, DiagnosisRow], **fields: object) -> Diagnosis:
        fresh_seeds = self._table.get_paired_seeds(CONTROL, self._fresh_seeds)
        # With the same replicas as the finalists, the gap between the curves is their effect.
        is_confirmed = any(row.confirmed for row in rows.values())
        seeds = fresh_seeds if is_confirmed else self._table.get_paired_seeds(CONTROL, self._screening_seeds)
        control = self._table.summarize_branch(CONTROL, seeds) if seeds else None
        results = {"measure": self._measure.title, "control": control, "rows": list(rows.values())}
        return self._diagnosis.model_copy(update=results | fields)

    def _build_result(self, control_block: Block) -> Diagnosis:
        rows = self._build_rows(is_final=True)
        winner = self._choose_recommendation(rows)
        result = self._build_update(
            rows,
            status="finished",
            stage="Finished",
            progress=1.0,
            answer=format_answer(winner, rows, self._measure, self._window.horizon),
            recommended_row=None if winner is None else list(rows).index(winner),
            explanation=winner and explain_winner(winner, self._run, control_block),
        )
        return result.model_copy(update={"notes": [*result.notes, *self._iter_notes(result)]})

    def _choose_recommendation(self, rows: dict[Candidate, DiagnosisRow]) -> Candidate | None:
        """Return the best confirmed candidate that helps, or a member of it that is about as good alone."""
        winners = [each for each, row in rows.items() if row.verdict == "better" and (row.confirmed or self._is_series)]
        if not winners:
            return None
        best, seeds = winners[0], self._screening_seeds[:1] if self._is_series else self._fresh_seeds
        member = next((candidate for candidate in winners if candidate in best.members), None)
        if (
            member
            and self._table.estimate_effect(best, seeds, baseline=member).compute_p_value() >= _COMBINATION_P_VALUE
        ):
            return member
        return best

    def _iter_notes(self, result: Diagnosis) -> Iterator[str]:
        if self._is_series:
            yield f"A series has no randomness, so each interval is over {SEGMENT_COUNT} segments of one replica."
        if self._window.horizon < result.request.horizon:
            yield f"The horizon is {self._window.horizon:,} steps, because the series ends."
        if result.control and (count := result.control.failed_replicas):
            yield f"With no intervention, {count} of {result.control.replicas} replicas diverged or failed."
        end = result.step + self._window.horizon
        if any(isinstance(each, SwitchRegime | CycleRegimes) and (each.at or 0) < end for each in self._run.pending):
            yield "The replicas follow the run's schedule, which can switch regime within the horizon."


def _run_trial(
    factory: ReplicaFactory, measure: Measure, window: Window, index: int, replica: Replica
) -> tuple[int, Trial]:
    output = factory.run_replica(replica, window)
    return index, Trial(measure.compute_curve(output.signals, window), output.has_failed)
