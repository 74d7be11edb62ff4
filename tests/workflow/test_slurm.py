"""Against the one-node Slurm of scripts/local-slurm."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import h5py
import pytest
from helpers import arrays, assert_same_arrays, class_folders, cli, picture, stamp, write_vectors
from web_mocks import KEY, coloured

import mmil
from mmil.data.shards import shard_of
from mmil.workflow.sbatch import Slurm

needs_slurm = pytest.mark.skipif("MMIL_TEST_SLURM" not in os.environ, reason="run it through scripts/local-slurm")


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def drained():
    deadline = time.monotonic() + 120
    while slurm("squeue", "--noheader"):
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(0.2)


def submitted(caplog):
    lines = [message.partition(": ")[2] for message in caplog.messages if message.startswith("job ")]
    caplog.clear()
    return lines


@needs_slurm
def test_a_run_equals_a_local_one_and_only_what_is_missing_is_submitted(chain, tmp_path, caplog):
    def run(**options):
        options = {"features": "paper", "clusters": 2, "per_class": 5, "executor": "slurm", "wait": True} | options
        return mmil.run(data, out, **options)

    caplog.set_level("INFO")
    data, out = class_folders(tmp_path / "data"), tmp_path / "my results"
    figures = run()
    assert submitted(caplog) == [
        *("2 shards of features", "features, split", "2 shards of codebook", "codebook", "2 shards of encodings"),
        *("encodings, model", "2 shards of predictions", "predictions, evaluate, report"),
    ]
    for name in ("features", "codebook", "encodings", "model", "predictions"):
        assert_same_arrays(out / f"{name}.h5", chain / f"{name}.h5")
    assert figures == json.loads(json.dumps(mmil.evaluate(chain / "predictions.h5")))
    assert (run(wait=False), submitted(caplog)) == (figures, [])

    before = stamp(out / "shards/features.0-of-2.h5")
    for name in ("shards/features.1-of-2.h5", "features.h5", "report.html"):
        (out / name).unlink()
    assert (run(), submitted(caplog)) == (figures, ["1 shard of features", "features, report"])
    assert stamp(out / "shards/features.0-of-2.h5") == before

    picture(data / "dots/0.png", seed=99)
    slurm("scancel", *run(wait=False)["jobs"])
    assert submitted(caplog)[:2] == ["1 shard of features", "features, split"]
    drained()


@needs_slurm
def test_options_reach_the_jobs_and_queued_jobs_are_not_submitted_again(regional, tiny_backbone):
    options = "--features", tiny_backbone, "--executor", "slurm", "-o", "out", "--shards", 3, "--jobs", 1
    resources = "--partition", "other", "--time", "1:30:00", "--mem", "3G", "--gpus", 1
    slurm("scontrol", "update", "PartitionName=other", "State=DOWN")  # so that they stay in the queue
    try:
        ids = cli("run", regional / "data", *options, *resources).stdout.split()
        queue = slurm("squeue", "--noheader", "--sort", "i", "--format", "%i %P %l %m %b %E").splitlines()
        assert queue[0].startswith(f"{ids[0]} other 1:30:00 3G gres:gpu:1")  # which chooses the scale
        assert queue[1].startswith(f"{ids[1]}_[0-2%3] other 1:30:00 3G gres:gpu:1 afterok:{ids[0]}")
        assert mmil.run(regional / "data", "out", features=tiny_backbone, executor="slurm") == {"jobs": ids}
        assert len(slurm("squeue", "--noheader").splitlines()) == len(ids) == 5
    finally:
        slurm("scancel", "--partition", "other")
        drained()
        slurm("scontrol", "update", "PartitionName=other", "State=UP")


@needs_slurm
def test_sbatchs_variables_apply_unless_an_option_or_the_chain_says_otherwise(chain, monkeypatch):
    def shown(out, **options):
        jobs = mmil.run(chain / "data", out, features="lab", executor="slurm", **options)["jobs"]
        fields = slurm("scontrol", "show", "job", jobs[0]).split()
        slurm("scancel", *jobs)
        assert any(field.startswith("JobName=mmil-") for field in fields)
        return set(fields)

    for name, value in {"PARTITION": "other", "TIMELIMIT": "7", "JOB_NAME": "mine", "CONSTRAINT": "fast"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    expected = {"Partition=other", "TimeLimit=00:07:00", "Features=fast", "Requeue=1", "Nice=5"}
    assert expected <= shown("a", sbatch="--hold --nice 5")
    monkeypatch.setenv("SBATCH_CONSTRAINT", "absent")
    expected = {"Partition=main", "TimeLimit=00:09:00", "Features=fast", "Requeue=0"}
    assert expected <= shown(
        "b", sbatch="--hold", partition="main", time=9, constraint="fast", qos="long", requeue=False
    )
    assert "#SBATCH --qos=long" in next(Path("b/slurm/logs").glob("*.sh")).read_text()  # this Slurm keeps no accounts
    drained()


@pytest.mark.parametrize(
    ("text", "message"),
    [("-q long", "long options"), ("--a 'b", "long options"), ("--array=1", "mmil sets"), ("--gres gpu:1", "--gpus")],
)
def test_options_that_sbatch_cannot_be_given(text, message):
    with pytest.raises(mmil.InputError, match=message):
        Slurm(sbatch=text)


@needs_slurm
def test_what_cannot_work_is_refused_and_a_failed_job_is_reported(tmp_path):
    data, offline = class_folders(tmp_path / "data", 2), os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": "empty"}
    offline.pop("HF_HUB_CACHE", None)
    assert "mmil download" in cli("run", data, "-o", "out", "--executor", "slurm", status=2, env=offline).stderr
    with pytest.raises(mmil.InputError, match=r"Slurm refused the job: .*nowhere"):
        mmil.run(data, "out", features="lab", route="network", executor="slurm", gpus="1", gpu_partition="nowhere")
    assert not slurm("squeue", "--noheader")
    for path in data.glob("dots/*"):
        path.write_bytes(path.read_bytes()[:60])
    (data / "lines").rename(tmp_path / "lines")
    with pytest.raises(mmil.InputError, match=r"^(split|codebook|model): .*class"):
        mmil.run(data, "out", features="lab", executor="slurm", shards=1, wait=True)


@needs_slurm
def test_a_store_that_a_job_finds_damaged_is_remade_by_the_next_run(chain):
    def run(**options):
        options |= {"features": "lab", "classifier": "svm", "executor": "slurm", "shards": 1, "wait": True}
        return mmil.run(chain / "data", "out", **options)

    run()
    whole, status = arrays(features := Path("out/features.h5")), features.stat()
    with h5py.File(features) as file:
        offset = file["instances/features"].id.get_chunk_info(0).byte_offset
    content = bytearray(features.read_bytes())
    content[offset + 9] ^= 1
    features.write_bytes(content)
    os.utime(features, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(mmil.InputError, match="damaged"):
        run(cost=2)
    run(cost=2)
    assert (arrays(features)["instances/features"] == whole["instances/features"]).all()


@needs_slurm
def test_a_tagger_from_the_web_is_submitted_again_while_images_lack_their_keywords(tmp_path, tiny_backbone, web):
    for number in range(16):
        coloured(tmp_path / f"photos/{number}.png", number)
        web.matches[number] = [("A dog" if number < 8 else "A hat", "")]
    options = {"features": tiny_backbone, "size": 56, "word_vectors": write_vectors("words.txt"), "cache": "cache"}
    options |= {"source": "serpapi", "max_calls": 14, "executor": "slurm", "shards": 1, "wait": True}
    assert (mmil.run("photos", "out", dry_run=True, **options)["paid_calls"], Path("out").exists()) == (14, False)
    for searches in (14, 16):
        nouns = mmil.run("photos", "out", **options)["nouns"]
        assert sum(noun["bags"] for noun in nouns.values()) == len(web.searches) == searches
    assert mmil.run("photos", "out", **options | {"wait": False}) == {"nouns": nouns}
    assert not [path for path in Path("out").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@needs_slurm
def test_the_sbatch_example(chain):
    script = Path(__file__).parents[2] / "scripts/sbatch-example.sh"
    environment = os.environ | {"CORES": "1", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([script, chain / "data", "out", "2", "--features", "paper"], env=environment, check=True)
    drained()
    assert_same_arrays("out/features.h5", chain / "features.h5")
    assert json.loads(Path("out/figures.json").read_text())["bags"] == 6
    assert Path("out/report.html").exists()


def test_time_limits():
    assert [Slurm(time=text).minutes for text in ("90", "4:00:00", "1-12:00:30")] == [90, 240, 2161]
    for text in ("4h", "4:00", "1"):
        with pytest.raises(mmil.InputError, match="--time must be"):
            Slurm(time=text)


def test_its_options_need_the_executor(chain):
    with pytest.raises(mmil.InputError, match="--partition is for a cluster"):
        mmil.run(chain / "data", "out", partition="gpu")


def test_a_name_has_the_same_shard_in_every_release():
    assert shard_of("abc", 1000) == int("ba7816bf8f01cfea414140de5dae2223", 16) % 1000  # SHA-256's test vector
