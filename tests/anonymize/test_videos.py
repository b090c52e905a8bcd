from contextlib import closing
from unittest.mock import Mock

import av
import numpy as np
import PIL.Image
import pytest

from facewright.anonymize import painters, tracking, video
from facewright.anonymize.plan import Plan
from facewright.anonymize.smoothing import Placed, Sighting, smooth
from facewright.models.boxes import Face


def walking(studio, frames, person=0, seed=0):
    return [
        studio.picture((person, 10 + 3 * index, 16), size_wh=(176, 144), seed=seed)
        for index in range(frames)
    ]


def hide_face(image, left):
    image[16:128, left : left + 92] = 200


def spans(result, concern):
    return [(look["start"], look["end"]) for look in result["review"] if look["concern"] == concern]


def times(file):
    with av.open(str(file)) as clip:
        return [frame.time for frame in clip.decode(video=0)]


def sound(file):
    with av.open(str(file)) as clip:
        frames = list(clip.decode(audio=0))
    return frames[0].time, np.concatenate([frame.to_ndarray()[0] for frame in frames])


@pytest.mark.parametrize("missed", [[4], [0, 1, 2], [7, 8, 9]])
def test_a_face_is_covered_in_frames_where_the_detector_misses_it(studio, run, tmp_path, missed):
    images = walking(studio, 10)
    for index in missed:
        hide_face(images[index], 10 + 3 * index)
    result = run(studio.film(tmp_path / "in.mp4", images), tmp_path / "out.mp4")
    frames = studio.watch(tmp_path / "out.mp4")
    assert [studio.is_filled(frames[at], 10 + 3 * at, 16) for at in range(10)] == [True] * 10
    assert spans(result, "face_lost") == [(missed[0] / 25, missed[-1] / 25)]


def test_a_cover_does_not_cross_a_scene_cut(studio, run, tmp_path):
    empty = [studio.picture(size_wh=(176, 144), seed=5)] * 2
    images = [*empty, *walking(studio, 3), *empty]
    run(studio.film(tmp_path / "in.mp4", images), tmp_path / "out.mp4")
    filled = [studio.is_filled(frame, 13, 16) for frame in studio.watch(tmp_path / "out.mp4")]
    assert filled == [False, False, True, True, True, False, False]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mov"])
def test_sound_and_uneven_timestamps_are_kept_and_metadata_is_not(studio, run, tmp_path, suffix):
    source = tmp_path / f"in{suffix}"
    studio.film(source, walking(studio, 4), [0, 17, 100, 420], sound="aac")
    run(source, out := tmp_path / f"out{suffix}")
    assert times(out) == pytest.approx(times(source), abs=1e-3)
    assert sound(out)[0] == pytest.approx(sound(source)[0], abs=1e-3)
    assert np.array_equal(sound(out)[1], sound(source)[1])
    for secret in (b"SECRET", b"48.8584"):
        assert secret not in out.read_bytes()
    assert b"SECRET" in source.read_bytes()


@pytest.mark.parametrize("suffix", [".webm", ".avi", ".mpg", ".gif"])
def test_other_formats_keep_every_frame_and_its_colours(studio, run, tmp_path, suffix):
    images = walking(studio, 3)
    source = studio.film(tmp_path / "in.mov", images, sound=suffix != ".gif" and "pcm_f32le")
    run(source, out := tmp_path / f"out{suffix}")
    if suffix != ".mpg":  # which stamps only some of such small frames
        assert np.diff(times(out)) == pytest.approx([0.04, 0.04])
    for frame, image in zip(studio.watch(out), studio.watch(source), strict=True):
        assert studio.is_filled(frame, 13, 16)
        assert abs(frame[:, -24:].astype(int) - image[:, -24:]).mean() < 3
    if suffix != ".gif":
        assert len(sound(out)[1]) == pytest.approx(48_000 * 3 / 25, abs=2400)


def test_only_the_first_pictures_and_bare_sound_reach_the_output(studio, run, tmp_path):
    with av.open(str(source := tmp_path / "in.mkv"), "w") as out:
        views = [out.add_stream("ffv1", 25, width=176, height=144) for _ in range(2)]
        audio = out.add_stream("vorbis", 48_000, {"strict": "-2"}, layout="stereo")
        out.add_attachment("notes.txt", "text/plain", b"SECRET")
        for view in views:
            frame = av.VideoFrame.from_ndarray(walking(studio, 1)[0], "rgb24")
            out.mux([*view.encode(frame), *view.encode(None)])
        samples = av.AudioFrame.from_ndarray(np.zeros((2, 4800), np.float32), "fltp", "stereo")
        samples.rate, samples.pts = 48_000, 0
        out.mux([*audio.encode(samples), *audio.encode(None)])
    # Marks the tags in Vorbis's own header.
    source.write_bytes(source.read_bytes().replace(b"\3vorbis\0\0\0\0", b"\3vorbisLEAK"))
    assert b"LEAK" in source.read_bytes()
    result = run(source, out := tmp_path / "out.mkv")
    with av.open(str(out)) as clip:
        assert [stream.type for stream in clip.streams] == ["video", "audio"]
    assert b"SECRET" not in out.read_bytes()
    assert b"LEAK" not in out.read_bytes()
    assert spans(result, "streams_dropped")


def test_a_phone_video_keeps_its_rotation_and_odd_size(studio, run, tmp_path):
    stored = [np.rot90(image[1:, 1:], -1) for image in walking(studio, 2)]
    run(studio.film(tmp_path / "in.mp4", stored, turn=90), out := tmp_path / "out.mp4")
    with av.open(str(out)) as clip:
        frame = next(clip.decode(video=0))
    assert (frame.rotation, frame.height, frame.width) == (90, 175, 143)
    assert studio.is_filled(np.rot90(frame.to_ndarray(format="rgb24")), 10, 16)


def test_a_video_that_is_sideways_without_saying_so_is_covered(studio, run, tmp_path):
    stored = [np.rot90(image) for image in walking(studio, 4)]
    run(studio.film(tmp_path / "in.mp4", stored), out := tmp_path / "out.mp4")
    assert all(studio.is_filled(np.rot90(frame, -1), 14, 16) for frame in studio.watch(out))


def test_a_stranger_who_takes_a_consenting_persons_place_is_covered(studio, run, tmp_path):
    PIL.Image.fromarray(studio.people[0][2]).save(reference := tmp_path / "ana.png")
    images = [*walking(studio, 12)[:9], *walking(studio, 12, person=4)[9:]]
    source = studio.film(tmp_path / "in.mp4", images)
    result = run(source, out := tmp_path / "out.mp4", consented=[reference])
    filled = [studio.is_filled(f, 10 + 3 * at, 16) for at, f in enumerate(studio.watch(out))]
    assert filled == [False] * 9 + [True] * 3
    assert spans(result, "left_visible") == [(0, 8 / 25)]


@pytest.mark.parametrize("sure", [False, True])
def test_only_a_track_that_is_surely_a_face_is_let_through(sure):
    box, match = np.float32([0, 0, 50, 50]), np.array([True])
    target = painters.Target(Face(box, np.zeros((5, 2)), 1), box, 0, seen=True)
    with closing(Plan([Placed(0, 0, target, sure)])) as plan:
        plan.note_likeness(0, [target], match, match)
        plan.let_through()
        assert plan.count("visible") == sure


def test_one_recognisable_frame_fills_the_whole_track(studio, run, tmp_path, monkeypatch):
    source = studio.film(tmp_path / "in.mp4", walking(studio, 4))
    assert not spans(run(source, tmp_path / "blurred.mp4", "blur"), "filled_instead")
    blur = painters.PAINTERS["blur"]
    calls = iter(range(100))
    monkeypatch.setitem(painters.PAINTERS, "blur", lambda *face: next(calls) == 2 or blur(*face))
    result = run(source, out := tmp_path / "out.mp4", "blur")
    assert all(studio.is_filled(frame, 14, 16) for frame in studio.watch(out))
    assert spans(result, "filled_instead") == [(0, 3 / 25)]


def test_a_long_track_is_handed_over_in_pieces_with_no_frame_lost(
    studio, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(tracking, "_PIECE", 7)
    monkeypatch.setattr(tracking, "_CONTEXT", 2)
    run(studio.film(tmp_path / "in.mp4", walking(studio, 14)), out := tmp_path / "out.mp4")
    assert all(studio.is_filled(f, 10 + 3 * at, 16) for at, f in enumerate(studio.watch(out)))


def test_smoothing_halves_jitter_and_follows_a_moving_head():
    seconds = np.arange(90) / 30
    path = np.array([0, 0, 80, 80, *range(10)]) + 40 * np.sin(2 * seconds)[:, None]
    noisy = path + np.random.default_rng(0).normal(0, 2, path.shape)
    rows = [
        Sighting(at, seconds[at], Face(row[:4], row[4:].reshape(5, 2), 1), row[:4], seen=True)
        for at, row in enumerate(noisy)
    ]
    faces = [placed.target.face for placed in smooth(rows, 0, sure=True)]
    smoothed = np.array([[*face.box_xyxy, *face.landmarks.ravel()] for face in faces])
    assert (smoothed - path).std() < (noisy - path).std() / 2


def test_a_failure_while_writing_leaves_nothing(studio, run, tmp_path, monkeypatch):
    source = studio.film(tmp_path / "in.mp4", walking(studio, 3))
    monkeypatch.setattr(video, "paint", Mock(side_effect=[set(), set(), KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt):
        run(source, tmp_path / "out.mp4")
    assert list(tmp_path.iterdir()) == [source]


def test_the_same_video_gives_the_same_bytes_on_any_number_of_workers(studio, run, tmp_path):
    source = studio.film(tmp_path / "in.mp4", walking(studio, 3), sound="aac")
    run(source, tmp_path / "one.mkv")
    run(source, tmp_path / "two.mkv", workers=2)
    assert (tmp_path / "one.mkv").read_bytes() == (tmp_path / "two.mkv").read_bytes()


def test_what_cannot_be_made_safe_or_kept_whole_is_held_back(studio, run, tmp_path):
    studio.film(tmp_path / "wall.mp4", [studio.picture()] * 2)
    studio.film(tmp_path / "uneven.mp4", walking(studio, 2), [0, 5], sound="aac")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile uneven.mp4\n")
    for name, out, cause in [
        ("wall.mp4", "out.mp4", "no face"),
        ("list.mp4", "out.mp4", "cannot be read"),
        ("uneven.mp4", "out.gif", "has sound"),
    ]:
        assert cause in run(tmp_path / name, tmp_path / out)["held_back"][0]["reason"]
    assert len(list(tmp_path.iterdir())) == 3
