"""`--help` in groups, with what most people need first."""

from collections.abc import Iterable, Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

from mmil.options import command_name

COMMAND_GROUPS = {
    "Start here": "demo run predict export info dump",
    "Check and adjust a model": "report evaluate cross_validate set_thresholds",
    "The stages of `run`, one at a time": (
        "choose_scale propose extract split learn_codebook encode train_classifier crawl_keywords pair_regions"
    ),
    "Slides and clusters": "import_ merge download",
}

# An option that is not named here is the command's own, and comes first.
OPTION_GROUPS = {
    "Reading your data": "columns images exclude class_level label_separator value_range channels frames",
    "Which images train and test": "split test_fraction per_class test_per_class seed",
    "Scoring against true objects": "truth truth_masks",
    "Features": "size tiles mid_layers crop max_side",
    "The classifier": (
        "route classifier labels_only finetune blocks pooling hidden attention epochs learning_rate cost kernel"
    ),
    "The codebook, for paper features": "clusters condition levels iterations lambda_ sigma portion solver tolerance",
    "Regions": "regions max_regions threshold patch_sizes stride",
    "Keywords": "no_captions fusion source neighbours keywords vocabulary word_vectors index nouns least_bags",
    "Web services": "dry_run max_calls cache host_rate",
    "This machine": "jobs device precision memory disk backbone shard",
    "Slurm": "executor shards partition time mem gpus gpu_partition account qos constraint requeue sbatch wait",
}
# These names mean other things in other commands, where they are the command's own.
_ONLY_IN_RUN = dict.fromkeys(("method", "words"), "The codebook, for paper features") | {"boxes": "Regions"}
_MOST_UNGROUPED = 12


def grouped_options(command: str, names: Iterable[str]) -> dict[str, list[str]]:
    """A command's options under their headings. A short list is left whole."""
    names = list(names)
    if len(names) <= _MOST_UNGROUPED:
        return {"Options": names}
    heading_of = _ONLY_IN_RUN if command == "run" else {}
    heading_of = heading_of | {name: heading for heading, text in OPTION_GROUPS.items() for name in text.split()}
    groups = {"Main options": [name for name in names if name not in heading_of]}
    for heading in OPTION_GROUPS:
        groups[heading] = [name for name in heading_of if heading_of[name] == heading and name in names]
    return {heading: members for heading, members in groups.items() if members}


def _write(formatter: Any, sections: Mapping[str, list[tuple[str, str]]]) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)


class GroupedOptions(TyperCommand):
    def sections(self, ctx: Any) -> dict[str, list[tuple[str, str]]]:
        """Under each heading, the options as they are typed, with their help."""
        rows = {each.name or "": row for each in self.params if (row := each.get_help_record(ctx))}
        options = [each.name or "" for each in self.params if each.param_type_name == "option"]
        groups = {"Arguments": [name for name in rows if name not in options]}
        groups |= grouped_options(self.name or "", options)
        return {heading: [rows[name] for name in names] for heading, names in groups.items()}

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(formatter, self.sections(ctx))


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        groups = {heading: map(command_name, text.split()) for heading, text in COMMAND_GROUPS.items()}
        summaries = {name: command.short_help or "" for name, command in self.commands.items()}
        _write(formatter, {heading: [(name, summaries[name]) for name in names] for heading, names in groups.items()})
