"""`mmil run`"""

from pathlib import Path
from typing import Annotated, Any, Literal, cast

from mmil.data.options import DataOptions
from mmil.errors import InputError
from mmil.options import Help, TrueMasks, TrueObjects, changed_options, flag, options_for, passes_options_to, stage
from mmil.sources.files import Files, describe, open_data
from mmil.stages.propose import Data, Method
from mmil.workflow.plan import STAGES, Plan
from mmil.workflow.results import ResultsFolder
from mmil.workflow.routes import Route
from mmil.workflow.sbatch import Slurm
from mmil.workflow.slurm import run_on_slurm
from mmil.workflow.steps import Step

Folder = Annotated[Path, Help("The folder for the results.", metavar="DIR")]


@stage
@passes_options_to(*STAGES, Slurm, without=["codebook", "model", "save_model", "shard", "like"])
def run(
    data: Data,
    out: Folder,
    *,
    route: Route = None,
    regions: Annotated[Method | None, Help("The method of `propose`. Default: a grid of patches or tokens.")] = None,
    truth: TrueObjects = None,
    truth_masks: TrueMasks = None,
    executor: Annotated[Literal["local", "slurm"], Help("slurm submits the stages as jobs.")] = "local",
    **options: Any,
) -> dict[str, Any]:
    """Run the whole chain on your data: a model, its predictions and a report. It redoes only what changed.

    Captioned images without labels give a tagger instead, whose classes are their nouns.

    Example: mmil run photos -o results
    """
    if out.resolve() == data.resolve():
        raise InputError(f"{out}: is the input folder; choose another output")
    if executor == "local" and (unused := changed_options(options, [Slurm])):
        raise InputError(f"{flag(unused[0])} is for a cluster; add --executor slurm")
    options |= {"truth": truth, "truth_masks": truth_masks}
    slurm, results = Slurm(**options_for(Slurm, options)), ResultsFolder(out)
    with results.marked():
        reading, negative_label = cast(DataOptions, options), options.get("negative_label")
        with open_data(data, reading, negative_label, "regions") as source:
            plan = Plan(data, source.catalog, results, route, regions, options)
        if executor == "local":
            plan.require_device()
        if isinstance(source, Files):  # only now, so that a refusal is the only line
            describe(data, plan.catalog)
        if options.get("dry_run"):
            return dict(
                results.perform(Step.of("crawl_keywords", data, out=results.store("keywords"), options=options))
            )
    if executor == "slurm":
        return run_on_slurm(plan, slurm)
    results.begin()
    returned = [results.perform(step) for step in plan.steps]
    results.remove_stale_files(plan.steps)
    return next(figures for figures in returned if isinstance(figures, dict))
