"""`mmil run`"""

from pathlib import Path
from typing import Annotated, Any, Literal, cast

from mmil.data.options import DataOptions
from mmil.errors import InputError
from mmil.options import Help, TrueMasks, TrueObjects, changed_options, flag, options_for, passes_options_to, stage
from mmil.sources.files import Files, describe, open_data
from mmil.stages.propose import Data, Method
from mmil.workflow.local import run_locally
from mmil.workflow.plan import STAGES, Plan
from mmil.workflow.results import ResultsFolder
from mmil.workflow.routes import Route
from mmil.workflow.sbatch import Slurm
from mmil.workflow.sizing import DISK, MANY_IMAGES
from mmil.workflow.slurm import run_on_slurm
from mmil.workflow.steps import Step

Folder = Annotated[Path, Help("The folder for the results.", metavar="DIR")]
_DISK = (
    "The most that features.h5 may take; images beyond that are scored as they stream by. "
    f"Default: {DISK:g} for more than {MANY_IMAGES:,} images, else no limit."
)


@stage
@passes_options_to(*STAGES, Slurm, without=["codebook", "model", "save_model", "shard", "like", "only"])
def run(
    data: Data,
    out: Folder,
    *,
    route: Route = None,
    regions: Annotated[Method | None, Help("The method of `propose`. Default: a grid of patches or tokens.")] = None,
    truth: TrueObjects = None,
    truth_masks: TrueMasks = None,
    disk: Annotated[float | None, Help(_DISK, above=0, most=1e9, metavar="GB")] = None,
    no_captions: Annotated[
        bool, Help("Learn from labelled images alone, even where their captions would help.")
    ] = False,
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
    if disk and executor == "slurm":
        raise InputError("--disk is for a run on this machine; a cluster's jobs keep all the features")
    options |= {"truth": truth, "truth_masks": truth_masks}
    slurm, results = Slurm(**options_for(Slurm, options)), ResultsFolder(out)
    with results.marked():
        reading, negative_label = cast(DataOptions, options), options.get("negative_label")
        with open_data(data, reading, negative_label, "regions") as source:
            plan = Plan(data, source.catalog, results, route, regions, options, no_captions)
        if disk and plan.learns_tagger:
            raise InputError(f"--disk is for labelled images; {data} has none, so it trains a tagger on all of them")
        if executor == "local":
            plan.require_device()
        if isinstance(source, Files):  # only now, so that a refusal is the only line
            describe(data, plan.catalog)
        if options.get("dry_run"):
            return dict(
                results.perform(Step.of("crawl_keywords", data, out=results.store("keywords"), options=options))
            )
    return run_on_slurm(plan, slurm) if executor == "slurm" else run_locally(plan, disk)
