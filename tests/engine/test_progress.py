"""Progress lines in a log file."""

import logging
from types import SimpleNamespace

from mmil import messages
from mmil.messages import progress


def test_only_the_outermost_loop_writes_a_line_each_half_minute(monkeypatch, caplog):
    clock = [0]
    monkeypatch.setattr(messages, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    caplog.set_level(logging.INFO, "mmil")
    for _ in progress(range(3), 3, "training", "epochs"):
        for _ in progress(range(4), 4, "epoch", "steps"):
            clock[0] += 10
    for _ in progress(range(200), 200, "features", "bags"):
        clock[0] += 0.25
    assert caplog.messages == [
        "training: 0 of 3 epochs",
        "training: 1 of 3 epochs, 40.0 s each, 0:01:00 left",
        "training: 2 of 3 epochs, 40.0 s each, 0:00:30 left",
        "training: 2 of 3 epochs, 40.0 s each, 0:00:00 left",
        "features: 120 of 200 bags, 4.0 a second, 0:00:20 left",
    ]
