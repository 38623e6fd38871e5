"""What the manual of release 0.1.0 tells a program to import is still there, and defined there."""

from importlib import import_module

import pytest

import unprior

TOP_LEVEL = """load Model on_ray Sampling generate stream Completion Update apply_xtc score contrast
patch PatchGrid glossary_guide XTCLogitsProcessor generate_kwargs UsageError"""
MODULES = {
    "distill.comparison": "compare",
    "distill.evaluate": "evaluate",
    "distill.pipeline": "run",
    "distill.questions": "Question",
    "distill.rationalize": "rationalize",
    "distill.reading": "read_questions",
    "distill.student": "load_student",
    "distill.train": "train",
    "diversity.comparing": "compare",
    "diversity.endpoint": "connect",
    "diversity.generating": "generate_rows",
    "diversity.ifeval.evaluation": "evaluate score",
    "diversity.ifeval.settings": "IfevalOptions",
    "diversity.judge.panel": "judge",
    "diversity.measuring": "measure",
    "diversity.settings": "SweepOptions",
    "diversity.study.analysis": "analyze",
    "diversity.study.pairs": "export",
    "diversity.sweeping": "sweep",
    "diversity.texts": "Text read_texts",
    "engine.intervention": "Patch Run",
    "engine.patching": "encode_question margin",
    "runs.folder": "RunFolder",
    "runs.prompts": "read_prompts",
    "runs.ratings": "write_sheets read_ratings crossed_mean fleiss_kappa",
    "runs.report": "Plot Report Table",
    "runs.statistics": "bootstrap mean_interval ratio_interval with_width",
    "runs.tables": "read_table",
    "runs.workers": "perform perform_one",
    "stroop.analysis": "analyze",
    "stroop.audit.study": "audit",
    "stroop.behaviour": "measure",
    "stroop.glossary.reading": "read_glossary",
    "stroop.mechanism.settings": "PatchOptions",
    "stroop.mechanism.study": "trace",
    "stroop.settings": "MeasureOptions",
    "stroop.stimuli": "Item Stimuli Style",
}


def test_the_top_level_names_stay():
    assert all(callable(getattr(unprior, name)) for name in TOP_LEVEL.split())


@pytest.mark.parametrize("path", MODULES)
def test_a_documented_module_is_the_home_of_its_names(path):
    module = import_module(f"unprior.{path}")
    for name in MODULES[path].split():
        assert f"{getattr(module, name).__module__}.".startswith(f"unprior.{path}.")
