"""An option of the fitting and predicting commands is obeyed or refused."""

import os

import pytest

import mmil

REFUSED = [
    ("train_classifier", "encodings", {"learning_rate": 0.1}, "--learning-rate does not apply to the svm"),
    ("train_classifier", "encodings", {"attention": 32}, "--attention does not apply"),
    ("train_classifier", "encodings", {"hidden": 0}, "--hidden does not apply"),
    ("train_classifier", "encodings", {"cost": 1e-50}, "--cost must be at least"),
    ("train_classifier", "features", {"classifier": "misvm", "blocks": 2}, "--blocks does not apply"),
    ("train_classifier", "features", {"classifier": "tagger"}, "--classifier must be one of"),
    ("train_classifier", "features", {"cost": 1}, "--cost does not apply to the network"),
    ("train_classifier", "features", {"blocks": 2}, "add --finetune"),
    ("train_classifier", "features", {"attention": 8}, "add --pooling attention"),
    ("train_classifier", "features", {"memory": 1e300}, "--memory must be at most"),
    ("learn_codebook", "features", {"method": "kmeans", "lambda_": 1}, "--lambda is for MMDL"),
    ("learn_codebook", "features", {"lambda_": 1e-300}, "--lambda must be at least"),
    ("learn_codebook", "features", {"clusters": 2, "words": 9}, "not both"),
    ("learn_codebook", "features", {"solver": "liblinear", "tolerance": 0.1}, "--tolerance is for the dense"),
    ("predict", "features", {"boxes": "x.json"}, "x.json: tables are CSV"),
    ("predict", "features", {"out": "x.tsv"}, "x.tsv: tables are CSV"),
    ("predict", "features", {"out": "x.csv", "use_labels": True}, "--use-labels chooses objects"),
    ("predict", "encodings", {"use_labels": True}, "finds no boxes"),
    ("evaluate", "features", {"tags": "tags.csv"}, "--tags scores words"),
    ("cross_validate", "features", {"method": "kmeans", "sigma": 1}, "--sigma is for MMDL"),
    ("cross_validate", "features", {"route": "network", "words": "9"}, "are for the codebook"),
    ("cross_validate", "features", {"pooling": "max"}, "--pooling does not apply"),
    ("cross_validate", "features", {"words": "9,12", "predictions": "p.h5"}, "one --words"),
    ("dump", "features", {"least_score": 0}, "--least-score is for"),
    ("dump", "features", {"table": "objects"}, "needs predictions"),
    ("dump", "features", {"table": "bags", "format": "coco"}, "leave --table out"),
    ("report", "features", {"out": "r.html", "figure_format": "png"}, "add --figures"),
    ("report", "features", {"out": "r.html", "device": "cpu"}, "--device is for running a model"),
    ("report", "features", {"out": "r.pdf"}, "name it .html"),
]


@pytest.mark.parametrize(("command", "store", "options", "message"), REFUSED)
def test_it_is_refused_before_any_work(chain, command, store, options, message):
    out = {"out": "out.h5"} if command in ("train_classifier", "learn_codebook", "predict") else {}
    model = {"model": chain / "model.h5"} if command in ("predict", "evaluate") else {}
    with pytest.raises(mmil.InputError, match=message):
        getattr(mmil, command)(chain / f"{store}.h5", **out | model | options)
    assert not os.listdir()


def test_the_least_values_that_are_taken_work(vector_bags):
    value = 1e-6
    codebook = mmil.learn_codebook(vector_bags, "c.h5", clusters=1, iterations=2, lambda_=value, sigma=value)
    assert len(list(mmil.dump(codebook))) == 1 + 4
    for classifier in ("svm", "misvm"):
        model = mmil.train_classifier(vector_bags, "m.h5", classifier=classifier, cost=value)
        assert mmil.evaluate(vector_bags, model=model, include_seen=True)["auroc"] >= 0.5
