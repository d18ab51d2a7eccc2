"""Regimes: descriptions of how an environment differs from the base environment."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from streamx_core.config.validation import NUMERIC, InputModel

BASE = "base"
MAX_DELAY = 127
MAX_REGIMES = 1_000

Number = Annotated[float, Field(ge=-1e12, le=1e12), NUMERIC]
PerDimension = Annotated[
    Annotated[Number, Tag("<one>")] | Annotated[tuple[Number, ...], Tag("<each>")],
    Discriminator(lambda value: "<each>" if hasattr(value, "__len__") and not isinstance(value, str) else "<one>"),
]


class ActionShift(InputModel):
    """A transformation of the agent's action before the environment receives it."""

    display_name = "an action shift"

    invert: bool = False
    """Mirror a continuous action about the midpoint of its range, or reverse the order of discrete actions."""
    gain: PerDimension = 1.0
    """Multiply a continuous action's offset from the midpoint of its range."""
    delay: Annotated[int, Field(ge=0, le=MAX_DELAY), NUMERIC] = 0
    """Apply the action from this many steps earlier, or the episode's first action if the episode is shorter."""


class ObservationShift(InputModel):
    """The agent observes gain · x + offset + noise · N(0, 1)."""

    display_name = "an observation shift"

    offset: PerDimension = 0.0
    gain: PerDimension = 1.0
    noise: PerDimension = 0.0


class RewardShift(InputModel):
    """The agent receives sign · scale · r + shift."""

    display_name = "a reward shift"

    scale: Number = 1.0
    shift: Number = 0.0
    sign: Literal[1, -1] = 1


class Regime(InputModel):
    """A change relative to the base environment. Regimes do not accumulate."""

    display_name = "a regime"

    physics: dict[str, Number] = Field(default_factory=dict)
    """Multipliers for the environment's base parameter values."""
    action: ActionShift = ActionShift()
    observation: ObservationShift = ObservationShift()
    reward: RewardShift = RewardShift()

    def format_summary(self) -> str:
        """Return the non-default fields in scenario file syntax."""
        changes = [
            f"{group}.{name} = {str(value).lower()}"
            for group, fields in self.model_dump(mode="json", exclude_defaults=True).items()
            for name, value in fields.items()
        ]
        return ", ".join(changes) or "the unchanged environment"
