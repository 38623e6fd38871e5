"""Models in llama.cpp's one-file format, which transformers unpacks into ordinary weights.

It drops some of what the file says about positions, digits and the end of a turn. That is put back.
"""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import jinja2
import torch
from huggingface_hub import list_repo_files
from tokenizers import pre_tokenizers
from transformers import AutoConfig, PreTrainedModel
from transformers.integrations.gguf.reader import read_gguf_metadata
from transformers.utils.hub import cached_file

from unprior.engine.loading import gpt_oss
from unprior.errors import UsageError
from unprior.extras import require

SUFFIX = ".gguf"
CUT_SHORT = "the file is cut short; download it again"
FREQUENCY_DIVISORS = "rope_freqs.weight"
SINGLE_DIGITS = {"smollm", "starcoder", "refact", "command-r"}  # llama.cpp's names of tokenizers


@dataclass(frozen=True)
class GgufFile:
    place: str
    """A folder, or a repository on the hub."""
    file: str

    @cached_property
    def path(self) -> Path:
        """The file on this machine, downloaded if need be."""
        require("gguf", "gguf")
        if re.search(r"-\d{5}-of-\d{5}", self.file):
            raise ValueError("it is one part of several; join them with llama-gguf-split --merge")
        return Path(str(cached_file(self.place, self.file)))

    @cached_property
    def _header(self) -> tuple[dict[str, Any], tuple[str, ...]]:
        try:
            return read_gguf_metadata(str(self.path))
        except (struct.error, IndexError) as error:
            raise ValueError(CUT_SHORT) from error

    def config(self) -> Any:
        metadata, tensor_names = self._header
        if "rope_factors_long.weight" in tensor_names:
            raise ValueError("transformers drops a GGUF file's LongRoPE; use the safetensors model")
        is_gpt_oss = metadata["general.architecture"] == gpt_oss.ARCHITECTURE
        config = gpt_oss.read_config(metadata) if is_gpt_oss else self._usual_config()
        prefix = f"{metadata['general.architecture']}.rope.scaling."
        if (kind := metadata.get(prefix + "type")) in ("linear", "yarn"):
            rope = config.rope_parameters.get("full_attention", config.rope_parameters)
            rope.update(rope_type=kind, factor=metadata[prefix + "factor"])
            if kind == "yarn":
                length = metadata[prefix + "original_context_length"]
                rope["original_max_position_embeddings"] = length
        return config

    def _usual_config(self) -> Any:
        try:
            return AutoConfig.from_pretrained(
                self.path.parent, gguf_file=self.path.name, trust_remote_code=False
            )
        except ValueError as error:  # numpy's, where a tensor runs past the end of the file
            raise ValueError(CUT_SHORT) if "reshape" in str(error) else error from None

    def mend(self, network: PreTrainedModel, tokenizer: Any) -> None:
        """Put back what transformers dropped."""
        metadata, tensor_names = self._header
        if FREQUENCY_DIVISORS in tensor_names:
            self._stretch_positions(network)
        if metadata.get("tokenizer.ggml.pre") in SINGLE_DIGITS:
            backend, digits = tokenizer.backend_tokenizer, pre_tokenizers.Digits(True)
            backend.pre_tokenizer = pre_tokenizers.Sequence([digits, backend.pre_tokenizer])
        named = (metadata.get(f"tokenizer.ggml.{end}_token_id") for end in ("eos", "eot", "eom"))
        ends = {*named, _end_of_turn(tokenizer)} - {None}
        if metadata["general.architecture"] == gpt_oss.ARCHITECTURE:
            added = tokenizer.get_added_vocab()
            ends = {added[token] for token in gpt_oss.END_TOKENS if token in added} or ends
        vars(network.generation_config)["eos_token_id"] = sorted(ends)

    def _stretch_positions(self, network: Any) -> None:
        """Divide the rotary frequencies, as Llama 3.1 and later do to reach their long context."""
        tensors = require("gguf", "gguf").GGUFReader(self.path).tensors
        divisors = next(tensor.data for tensor in tensors if tensor.name == FREQUENCY_DIVISORS)
        for name, frequencies in network.named_buffers():
            if name.endswith("inv_freq") and "sliding" not in name:
                frequencies /= torch.tensor(divisors, device=frequencies.device)


def named_gguf(name: str) -> GgufFile | None:
    """The GGUF file that a path or owner/repository/file.gguf names, if it names one."""
    path, parts = Path(name), PurePosixPath(name).parts
    if path.suffix.lower() != SUFFIX or path.is_dir():
        return None
    if path.is_file():
        return GgufFile(str(path.parent), path.name)
    if len(parts) < 3 or path.parent.exists() or name.startswith((".", "/")):
        raise UsageError(f"{name}: no such file; give a path, or owner/repository/file.gguf")
    return GgufFile("/".join(parts[:2]), "/".join(parts[2:]))


def only_gguf(place: str) -> GgufFile | None:
    """The one GGUF model of a folder or repository that has none in transformers' format."""
    files = []
    if Path(place).is_dir():
        files = [file.name for file in Path(place).iterdir()]
    else:
        with suppress(Exception):  # why the hub gave no model is reported instead
            files = list_repo_files(place)
    if any(file.endswith((".safetensors", ".bin")) for file in files):
        return None
    # Neither a vision tower nor a calibration matrix is a language model.
    models = sorted(x for x in files if x.lower().endswith(SUFFIX) and not _is_accessory(x))
    if models[1:]:
        raise UsageError(
            f"{place} holds {len(models)} GGUF files ({', '.join(models)}): "
            f"name one, as in {place.rstrip('/')}/{models[0]}"
        )
    return GgufFile(place, models[0]) if models else None


def _is_accessory(file: str) -> bool:
    return bool(re.search(r"mmproj|imatrix\.gguf$", file, re.IGNORECASE))


def _end_of_turn(tokenizer: Any) -> int | None:
    """The control token that the chat template puts straight after a reply.

    The last reply is asked first: a template may close earlier ones with a token that a model also
    writes in mid-reply, as gpt-oss does after its analysis.
    """
    turns = [("user", "Hello"), ("assistant", "Goodbye"), ("user", "Hello")]
    messages = [{"role": role, "content": content} for role, content in turns]
    for conversation in (messages[:2], messages) if tokenizer.chat_template else ():
        with suppress(jinja2.TemplateError, ValueError):
            text = tokenizer.apply_chat_template(conversation, tokenize=False)
            after = text.partition("Goodbye")[2].lstrip(" ")
            for token, added in tokenizer.added_tokens_decoder.items():
                if added.special and after.startswith(added.content):
                    return token
    return None
