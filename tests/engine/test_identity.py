"""A run resumes only with the model that began it."""

import copy
import json
import shutil

import pytest
import tiny

import unprior
from unprior.distributed.remote_model import RemoteModel, outline
from unprior.runs.folder import RunFolder


def begin(out, model):
    with RunFolder(out, "test", {}, []) as run:
        run.begin(model)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture
def folder(tmp_path):
    tiny.network().save_pretrained(tmp_path / "model")
    tiny.tokenizer().save_pretrained(tmp_path / "model")
    begin(tmp_path / "run", unprior.load(tmp_path / "model"))
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"rms_norm_eps": 0.1}, "rms_norm_eps is"),
        ("config.json", {"rope_parameters": {"rope_theta": 50.0}}, "rope_parameters is"),
        ("config.json", {"hidden_act": "gelu"}, "hidden_act is"),
        ("config.json", {"eos_token_id": 7}, "end tokens"),
        ("generation_config.json", {"eos_token_id": [1, 2]}, "end tokens"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "tokenizer"),
        ("tokenizer_config.json", {"response_template": {"fields": {}}}, "response template"),
        ("tokenizer.json", {"post_processor": None}, "tokenizer"),
    ],
)
def test_a_change_that_changes_results_is_refused(folder, file, changes, cause):
    edit(folder / file, **changes)
    with pytest.raises(unprior.UsageError, match=f"the model's {cause}"):
        begin(folder.parent / "run", unprior.load(folder))


def test_a_template_that_differs_only_for_system_messages_is_refused(folder):
    template = tiny.CHAT_TEMPLATE.replace("in messages", "in messages if m.role != 'system'")
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(unprior.UsageError, match="chat template changed"):
        begin(folder.parent / "run", unprior.load(folder))


def test_paths_versions_and_the_way_of_loading_do_not_count(folder, monkeypatch):
    moved = shutil.move(folder, folder.parent / "moved")
    edit(moved / "config.json", transformers_version="9.9", use_cache=False, _name_or_path="a/b")
    edit(moved / "generation_config.json", temperature=0.3, do_sample=True)
    built, tokenizer = tiny.network(), copy.deepcopy(tiny.tokenizer())
    tokenizer.padding_side = "left"
    monkeypatch.setattr(type(built.config), "from_a_later_release", 3, raising=False)
    built.config.from_a_later_release = 3
    loaded = unprior.load(moved, fast=False)
    remote = RemoteModel(outline(loaded), None, lambda: loaded)
    assert remote.identity == loaded.identity
    for model in (loaded, unprior.Model(built, tokenizer), remote):
        begin(folder.parent / "run", model)


def test_a_folder_that_recorded_no_identity_resumes(folder):
    manifest = json.loads((file := folder.parent / "run" / "run.json").read_text())
    del manifest["model_identity"]
    file.write_text(json.dumps(manifest))
    begin(folder.parent / "run", unprior.load(folder))


def test_a_wrapped_adapter_s_scaling_counts(tmp_path):
    peft = pytest.importorskip("peft")
    built = peft.get_peft_model(tiny.network(), peft.LoraConfig(init_lora_weights=False))
    model = unprior.Model(built, tiny.tokenizer())
    begin(tmp_path, model)
    with (
        peft.helpers.rescale_adapter_scale(built, 0.5),
        pytest.raises(unprior.UsageError, match="adapter settings changed"),
    ):
        begin(tmp_path, model)
    begin(tmp_path, model)
