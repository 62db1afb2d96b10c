from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from mmfire.flight.camera import Pose
from mmfire.flight.positions import Located
from mmfire.flight.sightings import cheapest_columns, connected_groups
from mmfire.flight.summary import Flight
from mmfire.inference.result import FrameResult
from tests.flight.rig import box_at, exact_view, found, located
from tests.flight.simulation import aim, miss, project
from tests.helpers import noise

DOWN = 0, -90, 0


def flown(frames, fixed=False):
    flight = Flight(fixed)
    for frame in frames:
        flight.add(frame)
    return flight


def photo(drone, *fires, angles=None, label=0, score=0.8):
    angles = aim(fires[0], drone) if angles is None else angles
    boxes = [box_at(project(fire, drone, angles)) for fire in fires]
    detections = found(*boxes, scores=[score] * len(boxes), labels=[label] * len(boxes))
    return located(exact_view(fires[0], drone, angles)[0], detections, source=f"{drone}.jpg")


def frame(number=0, time=None, left=10, source="a.mp4", **fields):
    """Of a camera without telemetry."""
    detections = found((left, 10, left + 8, 18))
    return located(None, detections, None, source, (100, 50), frame=number, time=time, **fields)


@pytest.mark.parametrize("ground", [0, -60, 50])
def test_one_fire_in_two_oblique_photos_is_placed_by_both(ground):
    fire = 0, 0, ground
    photos = [photo((-400, 0, 120), fire), photo((0, -450, 120), fire)]
    (entry,) = flown(photos).entries()
    assert entry.sightings == 2 and miss(entry.place, fire) < 15
    assert entry.place.error_m < min(seen.places[0].error_m for seen in photos) / 3


def test_a_survey_keeps_near_fires_apart_and_lists_each_once():
    fires, photos = [(0, 0, -25), (22, 5, -25), (0, 30, -25), (70, 20, -25)], []
    for north in (-10, 40):
        for east in range(-60, 130, 20):
            drone = east, north, 60
            pixels = [project(fire, drone, DOWN) / (4000, 3000) for fire in fires]
            shown = [f for f, at in zip(fires, pixels, strict=True) if np.abs(at - 0.5).max() < 0.5]
            photos += [photo(drone, *shown, angles=DOWN)] if shown else []
    entries = flown(photos).entries()
    assert len(entries) == 4
    assert max(min(miss(entry.place, fire) for entry in entries) for fire in fires) < 1


def test_fires_in_separate_photos_stay_apart():
    photos = [photo((east, 0, 40), (east + 10, 5, 0), angles=DOWN) for east in (0, 30, 60)]
    assert len(flown(photos).entries()) == 3


def test_a_vague_sighting_does_not_take_in_a_fire_beside_it():
    far, near = photo((0, -1500, 120), (0, 0, 0)), photo((200, 0, 60), (200, 10, 0))
    assert far.places[0].error_m > 500 and len(flown([far, near]).entries()) == 2


def test_the_boxes_of_one_fire_are_one_entry_whose_radius_covers_them():
    parts = (0, 0, 0), (9, 0, 0), (0, -9, 0)
    (entry,) = flown([photo((0, 0, 60), *parts, angles=DOWN)]).entries()
    assert max(miss(entry.place, part) for part in parts) < entry.place.error_m


def test_a_front_is_one_entry_also_when_a_later_photo_shows_it_in_pieces():
    front = [(east, 0, 0) for east in range(-40, 41, 10)]
    whole = photo((0, 0, 90), *front, angles=DOWN)
    pieces = photo((0, 30, 90), *front[:2], *front[-2:], angles=DOWN)
    (entry,) = flown([whole, pieces]).entries()
    assert entry.sightings == 2
    assert max(miss(entry.place, part) for part in front) < entry.place.error_m


@pytest.mark.parametrize("position", [(-17, 180), (89.999, 30)])
def test_sightings_merge_across_180_degrees_and_at_the_pole(position):
    lat, lon = position
    poses = [
        Pose(lat, (lon + step + 180) % 360 - 180, 50, None, DOWN, 24) for step in (-1e-5, 1e-5)
    ]
    assert len(flown(located(pose, found(box_at((2000, 1500)))) for pose in poses).entries()) == 1


@pytest.mark.parametrize(
    ("fixed", "frames", "counts"),
    [
        (False, [frame(n, n / 10, left=10 + 6 * n) for n in range(9)], [9]),
        (False, [frame(0, 0), frame(1, 0.1, left=80), frame(90, 9)], [1, 1, 1]),
        (False, [frame(source="a.jpg"), frame(source="b.jpg")], [1, 1]),
        (False, [frame(0, 0), frame(5, 0.5, source="b.mp4")], [1, 1]),
        (True, [frame(n, source=f"{n}.jpg") for n in range(4)], [4]),
        (True, [frame(n, 60 * n) for n in range(4)], [4]),
    ],
    ids=["moving", "elsewhere or later", "photos", "videos", "untimed frames", "a frame a minute"],
)
def test_without_places_sightings_merge_by_tracking(fixed, frames, counts):
    assert [entry.sightings for entry in flown(frames, fixed).entries()] == counts


def test_a_track_follows_the_camera_across_skipped_frames():
    """The second fire comes to lie where the first was in the last checked frame."""
    ground, frames = cv2.resize(noise(125, 45), (1000, 360)), []
    for step, fires in enumerate([[400], [400, 520], [400, 520]]):
        boxes = [box_at((east - 120 * step, 180)) for east in fires]
        fields = {"frame": 90 * step, "time": 3 * step, "pixels": ground[:, 120 * step :][:, :640]}
        scores = [0.9, 0.6][: len(boxes)]
        frames += [located(None, found(*boxes, scores=scores), None, "a.mp4", (640, 360), **fields)]
        frames += [Located(FrameResult("a.mp4", "skipped", frame=90 * step + 1, time=3 * step + 1))]
    flight = flown(frames)
    assert [(entry.score, entry.sightings) for entry in flight.entries()] == [(0.9, 3), (0.6, 2)]
    assert flight.files.checked == "1 video" and not flight.files.not_checked


@pytest.mark.parametrize("placed", [True, False])
def test_flames_and_their_smoke_are_one_entry_at_the_flames(placed):
    fire = 0, 200, 0
    pose, (left, top, right, bottom) = exact_view(fire, (0, 0, 100))
    boxes = (left - 100, top - 900, right + 500, bottom + 20), (left, top, right, bottom)
    both = found(*boxes, scores=[0.9, 0.6], labels=[1, 0])
    (entry,) = flown([located(pose if placed else None, both)]).entries()
    assert (entry.what, entry.score, entry.best.score) == ("flames and smoke", 0.9, 0.6)
    assert miss(entry.place, fire) < 0.1 if placed else entry.place is None


def test_two_fires_under_one_plume_stay_two():
    pose = exact_view((0, 0, 0), (0, 0, 100), DOWN)[0]
    seen = found((100, 100, 3900, 2900), box_at((800, 900)), box_at((3000, 2000)), labels=[1, 0, 0])
    entries = flown([located(pose, seen)]).entries()
    assert [entry.what for entry in entries] == ["flames and smoke", "flames"]


@pytest.mark.parametrize(("label", "what"), [(1, "flames and smoke"), (2, "flames and hot spot")])
def test_smoke_or_heat_from_another_photo_joins_the_flames_at_its_place(label, what):
    fire = 0, 0, 0
    photos = [photo((-200, 0, 100), fire), photo((0, -200, 100), fire, label=label)]
    elsewhere = photo((500, -200, 100), (500, 0, 0), label=label, score=0.5)
    first, second = flown([*photos, elsewhere]).entries()
    assert first.what == what and second.kind == ("smoke", "hot_spot")[label - 1]


def test_a_fire_that_reaches_the_threshold_once_is_not_also_possible():
    near, far, frames = (10, 10, 18, 18), (80, 10, 88, 18), []
    for number, (strong, weak) in enumerate([([], [near]), ([near], [far]), ([], [near, far])]):
        fields = {"frame": number, "time": number / 10}
        fields["possible"] = found(*weak, scores=[0.3] * len(weak))
        frames.append(located(None, found(*strong), None, "a.mp4", (100, 50), **fields))
    flight = flown(frames)
    assert [(entry.name, entry.sightings) for entry in flight.entries()] == [("1", 1)]
    assert [(entry.name, entry.sightings) for entry in flight.possible_entries()] == [("P1", 2)]


@pytest.mark.parametrize(
    ("shown", "step", "score", "is_fire"),
    [
        ([12], 1, 0.5, False),
        ([12, 13, 18], 1, 0.5, False),
        (range(10, 17), 1, 0.5, True),
        ([12], 1, 0.95, True),
        ([12], 6, 0.5, True),  # the frames beside it were skipped
        ([0], 1, 0.5, True),
        ([24], 1, 0.5, True),
    ],
)
@pytest.mark.parametrize("later", [[], [located(None, source="b.mp4")]])
def test_what_a_video_shows_for_a_moment_is_only_possible(shown, step, score, is_fire, later):
    fire = found((10, 10, 18, 18), scores=[score])
    frames = [
        located(None, fire if n in shown else None, None, "a.mp4", (100, 50), frame=n)
        for n in range(0, 25, step)
    ]
    flight = flown(frames + later)
    names = [entry.name for entry in flight.entries() + flight.possible_entries()]
    assert names == ["1" if is_fire else "P1"]


def test_only_the_best_fires_keep_their_pictures_in_memory(monkeypatch):
    monkeypatch.setattr("mmfire.flight.summary._MOST_PICTURED", 2)
    frames = [frame(source=f"{n}.jpg", pixels=noise()) for n in range(5)]
    scored = [
        replace(seen, result=replace(seen.result, detections=found((1, 1, 9, 9), scores=[n / 9])))
        for n, seen in enumerate(frames)
    ]
    assert [bool(entry.best.pictures) for entry in flown(scored).entries()] == [1, 1, 0, 0, 0]


def test_the_assignment_is_that_of_scipy():
    random = np.random.default_rng(0)
    for rows, extra in random.integers(1, 8, (200, 2)):
        costs = random.uniform(-1, 10, (rows, rows + extra))
        costs[:, :extra][random.random((rows, extra)) < 0.5] = np.inf
        assert cheapest_columns(costs).tolist() == linear_sum_assignment(costs)[1].tolist()


def test_the_groups_are_those_of_scipy():
    random = np.random.default_rng(0)
    for count in random.integers(1, 30, 100):
        linked = random.random((count, count)) < 0.04
        linked |= linked.T
        groups = np.unique(connected_groups(linked), return_inverse=True)[1]
        assert groups.tolist() == connected_components(linked)[1].tolist()
