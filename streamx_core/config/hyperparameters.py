"""The hyperparameters, which can change during a run: the fixed ones, and those that definitions declare."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag, create_model

from streamx_core.config.catalog import BUILT_IN_CATALOG, InCatalog, are_missing_plugins_allowed, get_catalog
from streamx_core.config.validation import NUMERIC, InputModel, Name, Step
from streamx_core.errors import InputError, format_unknown_name, quote_value

STEP_SIZE_NAMES = ("actor_alpha", "critic_alpha")


def _validate_cumulative(text: str) -> str:
    if text != "cumulative":
        raise ValueError(
            f'should be a number of steps or "cumulative", not {quote_value(text)}. To freeze, send "freeze"'
        )
    return text


Fraction = Annotated[float, Field(ge=0, le=1), NUMERIC]
NonNegative = Annotated[float, Field(ge=0, le=1e6), NUMERIC]
HalfLife = Annotated[
    Annotated[Annotated[float, Field(ge=2, le=1e12), NUMERIC], Tag("<steps>")]
    | Annotated[Literal["cumulative"], BeforeValidator(_validate_cumulative), Tag("<word>")],
    Discriminator(lambda value: "<word>" if isinstance(value, str) and not value[:1].isdigit() else "<steps>"),
]


class WithPluginHyperparameters(InputModel, extra="allow"):
    """A model that also takes the hyperparameters of the plugins in the catalog, as extra fields."""

    @classmethod
    def validate_extra_fields(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        extra_names = [name for name in data if name not in cls.model_fields]
        if not extra_names or are_missing_plugins_allowed():
            return data
        return {**data, **{name: cls._validate_extra_field(name, data[name]) for name in extra_names}}

    @classmethod
    def _validate_extra_field(cls, name: str, value: object) -> object:
        parameters = get_catalog().list_hyperparameters()
        candidates = [parameter for parameter in parameters if parameter.name == name]
        if not candidates:
            names = dict.fromkeys([*cls.model_fields, *(parameter.name for parameter in parameters)])
            raise ValueError(format_unknown_name(cls.display_name, "field", name, names))
        # The run checks the value again, against the definition that it uses.
        for parameter in candidates[1:]:
            with suppress(InputError):
                return parameter.validate_value(value)
        return None if value is None else candidates[0].validate_value(value)

    def get_hyperparameters(self) -> dict[str, Any]:
        """Return those that are not None."""
        fields = vars(self)
        values = {name: fields[name] for name in Hyperparameters.model_fields}
        for name, value in (self.model_extra or {}).items():
            values[name] = value
            # A process without the plugin has left the value as it was typed. An invalid one is reported by the run.
            with suppress(ValueError):
                values[name] = self._validate_extra_field(name, value)
        return {name: value for name, value in values.items() if value is not None}


class FixedHyperparameters(WithPluginHyperparameters):
    """A field that is None takes its value from the recipe."""

    gamma: Fraction = 0.99
    """γ, the discount factor."""
    lam: Fraction | None = None
    """λ. Traces decay by γλ per step."""
    optimizer: Annotated[Name, InCatalog("optimizer")] | None = None
    """The rule that turns δ and the trace into an update. Under backtracking, the actor still uses ObGD."""
    entropy_weight: NonNegative | None = None
    """The weight of the entropy term: τ in Stream AC, and η in Stream RAC and AVG."""
    epsilon: Fraction = 0.01
    """ε, the probability of a random action in Stream Q and SARSA after `exploration_steps`."""
    exploration_steps: Step | None = None
    """The steps over which ε decays from 1. By default 5% of `steps`, or 20% on MinAtar and in recipe 2026."""
    obs_half_life: HalfLife = "cumulative"
    """The half-life of the observation statistics in steps, or "cumulative" to weight all steps equally."""
    reward_half_life: HalfLife = "cumulative"
    """The half-life of the reward statistics in steps, or "cumulative" to weight all steps equally."""


def _build_model() -> Any:
    """The built-in definitions' hyperparameters are ordinary fields, so that they are in the API's schema."""
    fields: dict[str, Any] = {}
    for parameter in BUILT_IN_CATALOG.list_hyperparameters():
        field = Field(None, description=parameter.description)
        fields.setdefault(parameter.name, (parameter.get_annotation() | None, field))
    description = "A field that is None takes its value from the recipe, or from the definition that declares it."
    return create_model("Hyperparameters", __base__=FixedHyperparameters, __doc__=description, **fields)


if TYPE_CHECKING:
    Hyperparameters = FixedHyperparameters
else:
    Hyperparameters = _build_model()
