"""Checks the order of samplers that a request gives against the one order that our chain has."""

from itertools import combinations

from unprior.sampling.settings import Sampling
from unprior.server.errors import ApiError, JsonObject

# Our order, by the setting that turns each sampler on.
CHAIN = (
    *("repetition_penalty", "presence_penalty", "frequency_penalty", "dry_multiplier"),
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "eta_cutoff", "xtc_probability"),
)
# Within each of these, the order makes no difference.
INTERCHANGEABLE = (
    {"presence_penalty", "frequency_penalty", "dry_multiplier"},
    {"repetition_penalty", "temperature"},
    {"temperature", "top_k"},
    {"top_k", "min_p"},
)
PENALTIES = CHAIN[:3]
NAMES = {
    "penalties": PENALTIES,
    "dry": ("dry_multiplier",),
    "temp": ("temperature",),
    "typ_p": ("typical_p",),
    "typical": ("typical_p",),
    "xtc": ("xtc_probability",),
}
OFF = Sampling()


def with_sampler_order(sampling: Sampling, fields: JsonObject) -> Sampling:
    """Apply text-generation-webui's `sampler_priority` or llama-server's `samplers`.

    Only samplers that are turned on count. An order that puts the temperature last sets
    `temperature_last`, and any other that would change the answer is refused.
    """
    for field in ("sampler_priority", "samplers"):
        if not fields.get(field):
            continue
        listed = _settings_in(fields[field], field)
        if field == "samplers":  # it turns off what it leaves out
            unlisted = (name for name in CHAIN if name not in listed and name != "eta_cutoff")
            sampling = sampling.model_copy(update={name: getattr(OFF, name) for name in unlisted})
        active = [name for name in CHAIN if getattr(sampling, name) != getattr(OFF, name)]
        order = [name for name in listed if name in active]
        last = order[-1:] if len(order) == len(active) else []  # unlisted ones would follow it
        if "temperature" in order and (
            sampling.temperature == 0 or sampling.temperature_last or last == ["temperature"]
        ):
            order.remove("temperature")
            sampling = sampling.model_copy(update={"temperature_last": True})
        for first, second in combinations(order, 2):
            swapped = CHAIN.index(first) > CHAIN.index(second)
            if swapped and not any({first, second} <= each for each in INTERCHANGEABLE):
                raise ApiError(
                    f"{field} puts {first} before {second}, and this server can only apply them "
                    "the other way round: swap them, or turn one off",
                    field,
                    code="unsupported_parameter",
                )
    return sampling


def _settings_in(given: object, field: str) -> list[str]:
    if isinstance(given, str) and field == "sampler_priority":
        given = given.replace(",", " ").split()
    if not (isinstance(given, list) and all(isinstance(name, str) for name in given)):
        raise ApiError(f"{field} should be a list of the samplers' names", field)
    names = (name.replace("-", "_") for name in given)
    settings = (setting for name in names for setting in NAMES.get(name, (name,)))
    return [setting for setting in dict.fromkeys(settings) if setting in CHAIN]
