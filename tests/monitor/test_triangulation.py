import math

import numpy as np
import pytest
from pyproj import Geod

from mmfire.monitor.log import Event
from mmfire.monitor.triangulation import bearing_error, locate
from tests.monitor.page.rig import tower

EARTH = Geod(ellps="WGS84")
FIRE, OTHER_FIRE = (46.0, 7.0), (46.05, 7.0)
WEST, SOUTH, EAST = (46.0, 6.85), (45.9, 7.08), (46.06, 7.2)


def direction(camera, fire):
    return EARTH.inv(*camera[::-1], *fire[::-1])[0] % 360


def metres(first, second):
    return EARTH.inv(*first[1::-1], *second[1::-1])[2]


def seen(camera, fire, off=0):
    bearing = direction(camera, fire) + off
    return Event("alarm", "", "", bearing=bearing, bearing_error=2, camera_position=list(camera))


def test_the_fire_lies_within_the_stated_error_95_times_in_100():
    rng, inside = np.random.default_rng(0), []
    for _ in range(400):
        fire = rng.uniform(-70, 70), rng.uniform(-180, 180)
        places = (EARTH.fwd(*fire[::-1], rng.uniform(0, 360), rng.uniform(2e3, 3e4)) for _ in "ab")
        first, second = (seen(place[1::-1], fire, rng.normal(0, 2 / 1.96)) for place in places)
        if fix := locate(first, [second]):
            inside.append(metres(fix.place, fire) <= fix.place.error_m)
    assert len(inside) > 340 and 0.93 <= np.mean(inside) < 1


def test_two_fires_give_no_position_until_a_third_camera_settles_it():
    both = [seen(SOUTH, FIRE), seen(SOUTH, (46.0, 7.08))]
    assert locate(seen(WEST, FIRE), both) is None
    fix = locate(seen(WEST, FIRE), [*both, seen(EAST, FIRE)])
    assert len(fix.alarms) == 3 and metres(fix.place, FIRE) < 5


def test_bearings_that_part_or_meet_too_far_away_or_share_a_mast_give_none():
    far = (46.9, 7.0)
    assert locate(seen(WEST, FIRE, 180), [seen(SOUTH, FIRE)]) is None
    assert locate(seen(WEST, far), [seen(EAST, far)]) is None
    assert locate(seen(WEST, FIRE), [seen(WEST, OTHER_FIRE)]) is None


def test_a_wide_box_has_a_wide_error_also_across_north():
    assert bearing_error(10, 10) == 2
    assert bearing_error(354, 6) == pytest.approx(math.hypot(2, 6), abs=0.05)


def test_two_cameras_give_a_position_in_the_event_and_on_the_page_until_one_is_dismissed(tmp_path):
    cameras = [
        {"name": name, "position": list(place), "azimuth": direction(place, FIRE), "fov": 40}
        for name, place in (("west", WEST), ("south", SOUTH))
    ]
    with tower(tmp_path, *cameras) as watch:
        first, second = (watch.alarm((45, 45, 55, 55), camera=name) for name in ("west", "south"))
        assert first.position is None and second.crosses == [first.id]
        assert metres(second.position, FIRE) < 30 < second.position_error_m < 1500
        assert f"{second.position[0]:.5f}, {second.position[1]:.5f}" in second.message
        for alarm in watch.get("api/status")["alarms"]:
            assert metres(alarm["position"], FIRE) < 30
        watch.judge(first, "false_alarm")
        assert [alarm["position"] for alarm in watch.get("api/status")["alarms"]] == [None, None]
