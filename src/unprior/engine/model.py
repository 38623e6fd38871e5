"""A Hugging Face model and its tokenizer, ready for the engine."""

import copy
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Self

import torch
from transformers import PreTrainedModel

from unprior.engine.chat.messages import Conversation
from unprior.engine.identity import identity_of
from unprior.engine.loading.adapter import check_kind
from unprior.engine.loading.checkpoint_files import CheckpointFiles
from unprior.engine.loading.placement import gpus_of
from unprior.engine.loading.quantised import parameter_count
from unprior.engine.loading.tokenizer import usable_tokenizer
from unprior.engine.runners.backend import Backend
from unprior.engine.runners.base import Context
from unprior.engine.runners.limits import limits_for, memory_budget
from unprior.engine.runners.select import choose_backend
from unprior.engine.runners.shared_copy import digest, fingerprint
from unprior.engine.tokenization import PromptTokenizer
from unprior.errors import UsageError
from unprior.sampling.protection import Protection


class Model:
    """Wraps a causal or encoder-decoder model, and leaves it unaltered.

    `memory` is the budget in bytes for cached keys and values; by default it follows from the
    device. `fast=False` keeps to the plain path, with the model's own layers and attention.
    """

    def __init__(
        self,
        hf_model: PreTrainedModel,
        hf_tokenizer: Any,
        *,
        memory: int | None = None,
        fast: bool = True,
        _owned: bool = False,
        _commit: str | None = None,
        _int8: bool = False,
        _read_float32: Callable[[], tuple[PreTrainedModel, Any, str | None]] | None = None,
    ) -> None:
        if (
            not isinstance(hf_model, torch.nn.Module)
            or not hasattr(hf_model, "can_generate")
            or not hf_model.can_generate()
        ):
            raise UsageError(
                f"{type(hf_model).__name__} does not predict tokens: pass a model from "
                "AutoModelForCausalLM or AutoModelForSeq2SeqLM, or give a name to unprior.load"
            )
        check_options(memory, fast=fast)
        for adapter_config in getattr(hf_model, "peft_config", {}).values():
            check_kind(adapter_config)
        config = hf_model.config
        self.tokenizer = hf_tokenizer = usable_tokenizer(hf_tokenizer, config)
        self.name: str = config.name_or_path or ""
        self._revision = (_commit or digest(hf_model)) if _owned else ""
        self.architecture: str = config.model_type
        self.parameter_count: int = parameter_count(hf_model)
        self.is_encoder_decoder: bool = config.is_encoder_decoder
        self.context_length = _context_length(config.get_text_config(decoder=True))
        self.vocab_size: int = config.get_text_config(decoder=True).vocab_size
        self.eos_ids = _eos_ids(hf_model, hf_tokenizer)
        self._decoder_start = _decoder_start(hf_model) if self.is_encoder_decoder else 0
        self.prompt_tokenizer = PromptTokenizer(hf_tokenizer, hf_model.get_input_embeddings())
        self.protection = Protection(hf_tokenizer, self.eos_ids)

        self._memory, self._fast, self._int8 = memory, fast, _int8
        self._commit, self._read_float32 = _commit, _read_float32
        self._files = CheckpointFiles(*(str(hf_model.name_or_path), self.name) if _owned else ())
        self._original = None if _owned else hf_model
        self._fingerprint = None if _owned else fingerprint(hf_model)
        self._backend = choose_backend(hf_model, owned=_owned, fast=fast, int8=_int8)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, device={self.device}, dtype={self.dtype}, path={self.path!r})"

    def __reduce__(self) -> Any:
        raise UsageError(
            "a Model cannot be pickled or deep-copied: load it in each process with unprior.load, "
            "or save the transformers model with save_pretrained"
        )

    def __copy__(self) -> Self:
        vars(copied := object.__new__(type(self))).update(vars(self))
        return copied

    @property
    def identity(self) -> dict[str, Any]:
        """What decides its results beside `revision` and `dtype`. A run folder records it."""
        network = self._backend.network if self._original is None else self._original
        return identity_of(network, self.tokenizer, self.eos_ids)

    @property
    def revision(self) -> str:
        """The hub's commit or, for any other model, a digest of its weights as they are now."""
        return self._revision if self._original is None else digest(self._original)

    @property
    def device(self) -> torch.device:
        return self._backend.network.device

    @property
    def dtype(self) -> torch.dtype:
        return torch.int8 if self._int8 else self._backend.network.dtype

    @property
    def path(self) -> str:
        """`tree`, the fast path, or one of the plain ones: `padded`, `unpadded`, `uncached`."""
        return "uncached" if self._backend.guard.positional else self._backend.path

    @property
    def declined(self) -> dict[str, str]:
        """Why each faster way to run the model is not in use, by its name."""
        backend = self.backend()
        if hooked := backend.guard.positional:
            return {"batching": f"a hook on {hooked} depends on where a token stands"}
        return dict(backend.declined)

    @property
    def has_chat_template(self) -> bool:
        return bool(self.tokenizer.chat_template)

    def render_chat(self, messages: Conversation, *, date: str | None = None) -> str:
        """The conversation in the model's chat template, up to where its answer starts.

        Thinking is turned off, or closed where it cannot be.
        A template that states today's date states `date`, or else a fixed day.
        """
        return self.prompt_tokenizer.template.text(messages, date)

    def to_float32(self) -> "Model":
        """Return the model in float32: itself, or a copy with the same adapter and options.

        A loaded model is read again, so the copy has the digits that loading rounded away.
        """
        if self.dtype == torch.float32:
            return self
        options: dict[str, Any] = {"memory": self._memory, "fast": self._fast}
        if self._read_float32 is None:
            original: Any = self._original
            return Model(copy.deepcopy(original).float(), self.tokenizer, **options)
        network, _, commit = self._read_float32()
        if commit != self._commit or self._files.changed():
            raise UsageError(f"{self.name} has changed since it was loaded: load it again")
        return Model(network, self.tokenizer, _owned=True, _commit=commit, **options)

    def pack(self) -> None:
        """On a CPU, pack the weights now. Otherwise that happens once enough work has asked."""
        for product in self._backend.products:
            product.pack()

    def compile(self) -> None:
        """On a GPU, compile the layers now. Otherwise that happens once enough work has asked."""
        self.backend().compile()

    def backend(self) -> Backend:
        """How to run the model as it is now: its owner may have trained, moved or hooked it."""
        if self._original is not None and (now := fingerprint(self._original)) != self._fingerprint:
            self._backend = choose_backend(self._original, owned=False, fast=self._fast)
            self._fingerprint = now
        if (file := self._files.overwritten()) and self._backend.maps_its_file():
            raise UsageError(
                f"{file} was written over, and this model still reads from it: load it again"
            )
        self._backend.check_global_hooks()
        return self._backend

    def encode_prompts(self, texts: Sequence[str]) -> list[list[int]]:
        """Text as it is, with no chat template."""
        return (
            self.prompt_tokenizer.sources
            if self.is_encoder_decoder
            else self.prompt_tokenizer.prompts
        )(texts)

    def example_tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokens for a run folder to hash. Stored hashes include a BOS even before another."""
        tokenizer = self.prompt_tokenizer
        if self.is_encoder_decoder:
            return tokenizer.sources(texts)
        return [tokenizer.opening + tokens for tokens in tokenizer.bare(texts)]

    def context(self, prompt: Sequence[int]) -> Context:
        """A context whose next token is the first of the prompt's continuation."""
        if self.is_encoder_decoder:
            return Context([self._decoder_start], source=prompt)
        return Context(list(prompt))

    def batch_tokens(self) -> int:
        """How many new tokens to score together."""
        return min(self.token_budget(), 4 * limits_for(self.device).pass_tokens)

    def token_budget(self) -> int:
        """How many tokens may be cached at once."""
        weight_bytes = self.parameter_count * self.dtype.itemsize
        gpus = gpus_of(self._backend.network)
        memory = self._memory or memory_budget(self.device, weight_bytes, gpus)
        return int(memory) // self._backend.token_bytes

    def room_after(self, tokens: int, what: str) -> int | None:
        """How many more positions the context has, if it is bounded. Refuses what does not fit."""
        if self.context_length is None:
            return None
        if tokens > self.context_length:
            raise UsageError(
                f"{what} has {tokens:,} tokens, but the model's context holds "
                f"{self.context_length:,}: shorten it, or use a model with a longer context"
            )
        return self.context_length - tokens


def check_options(memory: object, **switches: object) -> None:
    if memory is not None and not (isinstance(memory, Real) and 1 <= float(memory) < math.inf):
        raise UsageError(f"memory should be a number of bytes above 0, got {memory!r:.60}")
    for name, value in switches.items():
        if value not in (True, False):
            raise UsageError(f"{name} should be True or False, got {value!r:.60}")


def checked_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise UsageError(
            f"expected an unprior model, got {type(model).__name__}: "
            "use unprior.load(name) or unprior.Model(hf_model, hf_tokenizer)"
        )
    return model


def _eos_ids(hf_model: PreTrainedModel, tokenizer: Any) -> frozenset[int]:
    """The one thing taken from a generation config, which often alone names the end of a turn."""
    config = hf_model.config.get_text_config(decoder=True)
    ids: set[int | None] = set()
    for holder in (hf_model.generation_config, config, tokenizer):
        named = getattr(holder, "eos_token_id", None)
        ids.update(named if isinstance(named, list | tuple) else [named])
    return frozenset(token for token in ids if token is not None and 0 <= token < config.vocab_size)


def _decoder_start(hf_model: PreTrainedModel) -> int:
    for name in ("decoder_start_token_id", "bos_token_id"):
        for holder in (hf_model.generation_config, hf_model.config.get_text_config(decoder=True)):
            if (token := getattr(holder, name, None)) is not None:
                return token
    raise UsageError("the model names no first token for its decoder: set decoder_start_token_id")


def _context_length(config: Any) -> int | None:
    length = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", 0)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "yarn" and rope.get("factor"):
        length = max(length, int(rope["factor"] * rope["original_max_position_embeddings"]))
    return length if length and length > 0 else None
