import numpy as np
import PIL.Image
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmil.data.catalog import Bag, Image, TrueBox
from mmil.evaluation.objects import with_boxes_of_masks
from mmil.evaluation.outcome import Outcome
from mmil.geometry.masks import Objects

LEFT, RIGHT, WHOLE = (0, 0, 20, 20), (50, 50, 70, 70), (0, 0, 100, 100)


def bag(*things, masks=()):
    return Bag("", (Image("", objects=tuple(TrueBox(*thing) for thing in things), size=(100, 100), masks=masks),))


def found(*rows, mask=((True,),)):
    """From (class, score, box); those above a half are believed."""
    classes, scores, boxes = (np.array([row[i] for row in rows]) for i in range(3))
    image, masks = np.zeros(len(rows), int), [np.array(mask, bool)] * len(rows)
    return Objects(classes.astype(int), scores, boxes.astype(int).reshape(-1, 4), image, scores > 0.5, masks)


def figures_of(bags, labels, objects, root=""):
    labels = np.array(labels)
    columns = {"scores": labels / 1, "decided": labels > 0, "labels": labels}
    return Outcome(bags, [*"abc"][: labels.shape[1]], "", columns, objects, root).figures()


def test_detection_and_counts_by_hand():
    bags = [bag(("a", LEFT, False), ("a", RIGHT, False)), bag(("a", LEFT, True), ("a", WHOLE, False)), bag(), bag()]
    objects = [
        found((0, 0.8, LEFT), (0, 0.9, (0, 0, 20, 10)), (0, 0.3, RIGHT)),  # a second on one object; IoU just 0.5
        found((0, 0.95, LEFT), (0, 0.85, LEFT)),  # both on a difficult one
        found((0, 0.7, LEFT)),  # in a negative bag
        found((0, 0.99, LEFT)),  # in a positive bag whose boxes are not known
    ]
    figures = figures_of(bags, [[1], [1], [-1], [1]], objects)
    assert figures["detection_map"] == figures["classes"]["a"]["detection_ap"] == pytest.approx((1 + 2 / 4) / 3)
    assert figures["count_accuracy"] == pytest.approx((1 + 1 + 0) / 3)
    assert figures["chance"]["detection_map"] == pytest.approx(1 / 3 * 1 / 3)
    assert figures["chance"]["count_accuracy"] == pytest.approx((1 / 2 + 1 + 0) / 3)
    assert "dice" not in figures


def test_finding_nothing_scores_nothing_and_no_truth_gives_no_figure():
    figures = figures_of([bag(("a", LEFT, False)), bag()], [[1], [-1]], [found(), found()])
    assert (figures["detection_map"], figures["count_accuracy"]) == (0, 0)
    figures = figures_of([bag(), bag()], [[1], [-1]], [found((0, 1, LEFT))] * 2)
    assert not {"detection_map", "count_accuracy", "dice"} & figures.keys()


def test_six_objects_found_of_six_is_54_to_100():
    square = (0, 0, 20, 0, 20, 20, 0, 20)
    figures = figures_of([bag(("a", LEFT, False, (square,)))] * 6, [[1]] * 6, [found((0, 1, LEFT))] * 6)
    for name in ("detection_map", "dice", "count_accuracy"):
        assert (figures[name], *figures["intervals"][name]) == pytest.approx((1, 0.54, 1), abs=0.01)


def test_dice_by_hand_and_the_pieces_of_a_mask_as_true_boxes(tmp_path):
    mask = np.zeros((100, 100), bool)
    mask[:20, :20] = mask[50:70, 50:70] = True
    PIL.Image.fromarray(mask).save(tmp_path / "m.png")
    mask[90, 90] = True
    PIL.Image.fromarray(mask).save(tmp_path / "speck.png")
    (image,) = with_boxes_of_masks(bag(masks=("speck.png",)), ["a"], tmp_path).images
    assert [thing.box for thing in image.objects] == [LEFT, RIGHT]
    bags = [bag(masks=("m.png",)), bag(masks=("m.png",)), bag()]
    objects = [found((0, 0.9, LEFT), (0, 0.2, RIGHT), mask=[[1, 0]]), found((0, 0.8, RIGHT)), found((1, 0.1, LEFT))]
    figures = figures_of(bags, [[1, -1], [-1, 1], [-1, -1]], objects, tmp_path)
    each = [2 * 200 / (200 + 800), 2 * 400 / (400 + 800)]  # whatever the class of the object found
    assert [figures["classes"][name]["dice"] for name in "ab"] == pytest.approx(each)
    assert figures["dice"] == pytest.approx(np.mean(each))
    assert figures["chance"]["dice"] == pytest.approx(2 * 400 / (2500 + 800))  # the central quarter
    assert [figures["classes"][name]["detection_ap"] for name in "ab"] == pytest.approx([(1 + 2 / 3) / 2, 0])


def test_detection_map_equals_pycocotools_on_objects_that_do_not_overlap():
    rng, bags, objects, true, said = np.random.default_rng(0), [], [], [], []

    def entry(image, c, box):
        sides = [box[2] - box[0], box[3] - box[1]]
        return {"image_id": image, "category_id": c, "bbox": [*box[:2], *sides], "area": sides[0] * sides[1]}

    for i in range(60):
        things = [(int(rng.integers(3)), (x, 10, x + 20, 40)) for x in (10, 40, 70) if rng.random() < 0.7]
        rows = [
            (c if rng.random() < 0.8 else 0, rng.random(), (box + rng.integers(-7, 8, 4)).tolist())
            for c, box in things
            for _ in range(rng.integers(4))
        ]
        bags.append(bag(*(("abc"[c], box, False) for c, box in things)))
        objects.append(found(*rows))
        true += [entry(i, c, box) | {"id": 3 * i + k + 1, "iscrowd": 0} for k, (c, box) in enumerate(things)]
        said += [entry(i, c, box) | {"score": score} for c, score, box in rows]
    coco = COCO()
    coco.dataset = {"info": {}, "images": [{"id": i} for i in range(60)], "annotations": true}
    coco.dataset["categories"] = [{"id": c} for c in range(3)]
    coco.createIndex()
    judge = COCOeval(coco, coco.loadRes(said), "bbox")
    judge.params.iouThrs, judge.params.recThrs = np.array([0.5]), (np.arange(5000) + 0.5) / 5000  # the area
    judge.evaluate()
    judge.accumulate()
    labels = [[1 if name in {t.label for t in each.images[0].objects} else -1 for name in "abc"] for each in bags]
    ours = [each["detection_ap"] for each in figures_of(bags, labels, objects)["classes"].values()]
    assert ours == pytest.approx(judge.eval["precision"][0, :, :, 0, -1].mean(axis=0), abs=1e-3)
    assert 0.1 < min(ours) < max(ours) < 0.9
