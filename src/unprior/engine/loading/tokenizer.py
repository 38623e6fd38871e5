"""Loads a model's tokenizer, and adapts the kinds that the engine cannot use as they come."""

import copy
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from transformers import AutoTokenizer, PreTrainedTokenizerBase
from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

from unprior.errors import UsageError

TEKKEN = "tekken.json"  # Mistral's own format
MISTRAL_TYPES = ("mistral", "ministral", "mixtral", "pixtral", "voxtral")
PROCESSOR_TEMPLATE = "chat_template.json"  # where many text-and-image checkpoints keep theirs
TEXT_AS_PARTS = (
    "{%- set converted = namespace(messages=[]) -%}{%- for each in messages -%}"
    "{%- set converted.messages = converted.messages + [each if each.content is not string else "
    "dict(each, content=[{'type': 'text', 'text': each.content}])] -%}"
    "{%- endfor -%}{%- set messages = converted.messages -%}"
)


def model_file(name: str, file: str, revision: str | None = None) -> Path | None:
    """A file of a folder or a hub repository, if it has one by that name."""
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    with suppress(EntryNotFoundError):
        return Path(hf_hub_download(name, file, revision=revision))
    return None


def load_tokenizer(name: str, config: Any, revision: str | None = None) -> Any:
    """Never mistral-common's, which has no chat template and cannot list its control tokens."""
    tekken = config.model_type.startswith(MISTRAL_TYPES) and model_file(name, TEKKEN, revision)
    if tekken and not model_file(name, "tokenizer.json", revision):
        return _from_tekken(tekken)
    # Early copies of Tekken in transformers' format split some words wrongly.
    options = {"fix_mistral_regex": True} if tekken else {}
    tokenizer = AutoTokenizer.from_pretrained(
        name, revision=revision, mistral_format=False, trust_remote_code=False, **options
    )
    if not tokenizer.encode("a", add_special_tokens=False):
        raise UsageError(f"{name!r} has no tokenizer files: save the tokenizer beside the model")
    if not tokenizer.chat_template:
        if _is_multimodal(config) and (file := model_file(name, PROCESSOR_TEMPLATE, revision)):
            tokenizer.chat_template = json.loads(file.read_bytes())["chat_template"]
        elif tekken:
            tokenizer.chat_template = _from_tekken(tekken).chat_template
    return tokenizer


def usable_tokenizer(tokenizer: Any, config: Any) -> Any:
    """The tokenizer itself, or an adapted copy of it."""
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        advice = "its `.tokenizer`" if hasattr(tokenizer, "tokenizer") else "one from AutoTokenizer"
        raise UsageError(f"expected a tokenizer, got {type(tokenizer).__name__}: pass {advice}")
    if getattr(tokenizer, "backend", None) == "mistral_common":
        file = Path(tokenizer.tokenizer.instruct_tokenizer.tokenizer.file_path)
        if file.suffix != ".json":
            raise UsageError(
                "mistral-common's SentencePiece tokenizers are not supported: pass one from "
                "AutoTokenizer.from_pretrained(name, mistral_format=False)"
            )
        return _from_tekken(file)
    if _is_multimodal(config) and tokenizer.chat_template and not _shows_text(tokenizer):
        adapted = copy.deepcopy(tokenizer)
        adapted.chat_template = TEXT_AS_PARTS + tokenizer.get_chat_template()
        return adapted if _shows_text(adapted) else tokenizer
    return tokenizer


def _from_tekken(file: Path) -> Any:
    tokenizer: Any = convert_tekken_tokenizer(str(file))
    tokenizer.add_bos_token = True  # as mistral-common does
    return tokenizer


def _is_multimodal(config: Any) -> bool:
    return "text_config" in config.sub_configs


def _shows_text(tokenizer: Any) -> bool:
    """Some templates expect a message to be a list of text and images, and drop a plain string."""
    message = {"role": "user", "content": "Is this text shown?"}
    with suppress(jinja2.TemplateError, TypeError, ValueError):
        return message["content"] in tokenizer.apply_chat_template([message], tokenize=False)
    return False
