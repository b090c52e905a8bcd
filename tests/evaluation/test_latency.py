import json
import os
import sys
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from facewright.errors import UserError
from facewright.evaluation import latency
from facewright.evaluation.config import EvaluateConfig

BLANK = np.zeros((1, 112, 112, 3), np.uint8)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins threads")


def measure(pack, crops):
    return latency.measure_latency(pack, pack.recogniser, crops, EvaluateConfig(latency_images=3))


@pytest.mark.parametrize(("detection", "track"), [(96, 100), (98, 500), (600, 1000), (999, None)])
def test_the_median_after_warm_up_earns_the_track(offline_pack, orl_faces, detection, track):
    detections = [5000] * 3 + [detection + 100, detection, detection - 50]
    clock = np.cumsum([[7000, ms, 1, 2, 0.5] for ms in detections]) / 1000
    with patch.object(latency, "perf_counter", side_effect=clock):
        result = measure(offline_pack, orl_faces.crops(np.arange(2)))
    assert (result.track, result.missed_faces) == (track, 0)
    assert (result.median_ms, result.p95_ms) == pytest.approx((detection + 3.5, detection + 93.5))
    assert result.steps_ms == pytest.approx(
        {"detection": detection, "alignment": 1, "embedding": 2, "matching": 0.5}
    )
    assert result.pair_median_ms == pytest.approx(2 * detection + 56.5)
    assert result.metrics()["step_p95_ms/detection"] == pytest.approx(detection + 90)
    assert result.metrics().get("track") == track
    assert result.cpu
    assert json.loads(json.dumps(result.to_json())) == result.to_json()


@on_linux
def test_a_missed_face_pays_for_every_step_on_one_core(offline_pack):
    def cores_and_threads():
        return len(os.sched_getaffinity(0)), cv2.getNumThreads()

    def align(image, landmarks):
        during.append(cores_and_threads())
        return BLANK[0]

    before, during = cores_and_threads(), []
    with patch.object(latency, "align", align):
        result = measure(offline_pack, BLANK)
    assert (result.missed_faces, result.pinned, during) == (3, True, [(1, 1)] * 6)
    assert cores_and_threads() == before


@on_linux
def test_an_interruption_gives_the_cores_back(offline_pack):
    before = os.sched_getaffinity(0)
    with (
        patch.object(latency, "align", side_effect=InterruptedError),
        pytest.raises(InterruptedError),
    ):
        measure(offline_pack, BLANK)
    assert os.sched_getaffinity(0) == before


@on_linux
def test_a_refusal_to_pin_is_reported(offline_pack):
    with patch.object(os, "sched_setaffinity", side_effect=PermissionError):
        assert not measure(offline_pack, BLANK).pinned


def test_no_crops_are_refused(offline_pack):
    with pytest.raises(UserError, match="no face to time"):
        measure(offline_pack, BLANK[:0])
