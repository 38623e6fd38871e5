"""The order of samplers that a request gives: followed as far as our chain can, or refused."""

from itertools import combinations

from unprior.sampling.settings import TRUNCATIONS, Sampling
from unprior.server.errors import ApiError, JsonObject

# Our order, by the setting that turns each sampler on.
CHAIN = (
    *("repetition_penalty", "presence_penalty", "frequency_penalty", "dry_multiplier"),
    *("temperature", *TRUNCATIONS, "xtc_probability", "adaptive_target"),
)
# Within each of these, the order is followed or makes no difference.
FREELY_ORDERED = (
    set(TRUNCATIONS),
    {"presence_penalty", "frequency_penalty", "dry_multiplier"},
    {"repetition_penalty", "temperature"},
    {"temperature", "top_k"},
    {"temperature", "top_n_sigma"},
)
PENALTIES = CHAIN[:3]
NAMES = {
    "penalties": PENALTIES,
    "dry": ("dry_multiplier",),
    "temp": ("temperature",),
    "typ_p": ("typical_p",),
    "typical": ("typical_p",),
    "xtc": ("xtc_probability",),
    "adaptive_p": ("adaptive_target",),
}
OFF = Sampling()


class ServedSampling(Sampling):
    """A request's sampling, with the two choices that only other servers' fields can make."""

    order: tuple[str, ...] = TRUNCATIONS
    latest: int = 0

    def truncation_order(self) -> tuple[str, ...]:
        return self.order

    def penalty_range(self) -> int:
        return self.latest


def with_sampler_order(sampling: ServedSampling, fields: JsonObject) -> ServedSampling:
    """Apply text-generation-webui's `sampler_priority` or llama-server's `samplers`.

    Only samplers that are turned on count. The truncations may come in any order, and the
    temperature last. Any other order that would change the answer is refused.
    """
    for field in ("sampler_priority", "samplers"):
        if not fields.get(field):
            continue
        listed = _settings_in(fields[field], field)
        if field == "samplers":  # it turns off what it leaves out
            unlisted = (name for name in CHAIN if name not in listed and name != "eta_cutoff")
            sampling = sampling.model_copy(update={name: getattr(OFF, name) for name in unlisted})
        active = [name for name in CHAIN if getattr(sampling, name) != getattr(OFF, name)]
        if field == "samplers" or listed[-1:] == ["adaptive_target"]:
            # It is the draw, which llama-server makes last wherever it is listed.
            active = [name for name in active if name != "adaptive_target"]
        order = [name for name in listed if name in active]
        last = order[-1:] if len(order) == len(active) else []  # unlisted ones would follow it
        if "temperature" in order and (
            sampling.temperature == 0 or sampling.temperature_last or last == ["temperature"]
        ):
            order.remove("temperature")
            sampling = sampling.model_copy(update={"temperature_last": True})
        for first, second in combinations(order, 2):
            swapped = CHAIN.index(first) > CHAIN.index(second)
            if swapped and not any({first, second} <= each for each in FREELY_ORDERED):
                raise ApiError(
                    f"{field} puts {first} before {second}, and this server can only apply them "
                    "the other way round: swap them, or turn one off",
                    field,
                    code="unsupported_parameter",
                )
        cuts = dict.fromkeys(name for name in (*order, *active) if name in TRUNCATIONS)
        sampling = sampling.model_copy(update={"order": tuple(cuts)})
    return sampling


def _settings_in(given: object, field: str) -> list[str]:
    if isinstance(given, str) and field == "sampler_priority":
        given = given.replace(",", " ").split()
    if not (isinstance(given, list) and all(isinstance(name, str) for name in given)):
        raise ApiError(f"{field} should be a list of the samplers' names", field)
    names = (name.replace("-", "_") for name in given)
    settings = (setting for name in names for setting in NAMES.get(name, (name,)))
    return [setting for setting in dict.fromkeys(settings) if setting in CHAIN]
