"""`unprior diversity judge`: what models make of a setting's texts."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from unprior.cli.common import EncodingFlag, Hardware, Json, ModelOptions, OutFlag, progress
from unprior.cli.diversity.options import SERVER, TextsPath
from unprior.client.settings import RequestOptions
from unprior.diversity.judge.settings import JudgeOptions

if TYPE_CHECKING:
    from unprior.client.sampling import ChatModel

JUDGING = Parameter(name="*", group="Judging", consume_multiple=True)


def judge(
    texts: TextsPath,
    /,
    *,
    judge: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    encoding: EncodingFlag = None,
    out: OutFlag = None,
    json: Json = False,
    options: Annotated[JudgeOptions, JUDGING] = JudgeOptions(),
    hardware: Hardware = Hardware(),
    requests: Annotated[RequestOptions, SERVER] = RequestOptions(),
) -> None:
    """Have a blinded panel of models grade texts on seven criteria.

    Parameters
    ----------
    judge
        Once for each judge: a Hugging Face id or a folder, or URL,model=NAME,key=VARIABLE.
    """
    from unprior.cli.results import show
    from unprior.diversity.judge import panel
    from unprior.diversity.judge.judges import panel_of
    from unprior.diversity.texts import read_texts
    from unprior.runs.folder import default_folder

    def load(name: str) -> "ChatModel":
        return ModelOptions(model=name, **hardware.model_dump()).load()

    samples = read_texts(texts, encoding)
    judges = panel_of(judge, load, **requests.model_dump())
    out = out or default_folder("judge", texts, judge, hardware.dtype, options.model_dump())
    with progress("Judging") as report:
        result = panel.judge(samples, judges, out, options, report)
    show(result.report, result.summary, json, out)
