import pytest

from unprior.cli.main import main
from unprior.sampling.settings import Preset


@pytest.mark.parametrize("preset", ["off", "light,distinct", "strong,no_pause,top_n_sigma=1"])
def test_serve_reads_the_options_as_generate_does(monkeypatch, preset):
    given = []

    def server(model, defaults, *rest):
        given.append(defaults)
        raise KeyboardInterrupt

    monkeypatch.setattr("unprior.cli.common.ModelOptions.load", lambda *_, **__: None)
    monkeypatch.setattr("unprior.server.launcher.Server", server)
    monkeypatch.setattr("unprior.cli.serve.KERNEL_CACHES", ())
    assert main(["serve", "--port=0", "--preset", preset, "--dry-sequence-breakers", r"\n"]) == 130
    assert given == [Preset.preset(preset, dry_sequence_breakers="\n")]


@pytest.mark.parametrize(("flags", "expected"), [([], False), (["--pack"], True)])
def test_one_prompt_packs_first_only_when_asked(monkeypatch, flags, expected):
    asked = []

    def load(_, *, pack):
        asked.append(pack)
        raise KeyboardInterrupt

    monkeypatch.setattr("unprior.cli.common.ModelOptions.load", load)
    assert main(["generate", "Hello", *flags]) == 130
    assert asked == [expected]
