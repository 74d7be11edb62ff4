"""Every stage, in the order of `mmil --help`."""

from collections.abc import Callable
from typing import Any

from mmil.stages.crawl_keywords import crawl_keywords
from mmil.stages.cross_validate import cross_validate
from mmil.stages.demo import demo
from mmil.stages.download import download
from mmil.stages.dump import dump
from mmil.stages.encode import encode
from mmil.stages.evaluate import evaluate
from mmil.stages.extract import extract
from mmil.stages.import_ import import_
from mmil.stages.info import info
from mmil.stages.learn_codebook import learn_codebook
from mmil.stages.merge import merge
from mmil.stages.pair_regions import pair_regions
from mmil.stages.predict import predict
from mmil.stages.propose import propose
from mmil.stages.report import report
from mmil.stages.run import run
from mmil.stages.split import split
from mmil.stages.train_classifier import train_classifier

STAGES: list[Callable[..., Any]] = [
    *(demo, run, propose, extract, import_, split, learn_codebook, encode, crawl_keywords),
    *(train_classifier, evaluate, cross_validate, predict, pair_regions, report, info, dump, merge, download),
]
