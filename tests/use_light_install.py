"""Runs the commands that need no extra, on synthetic data, in the current folder.

`.ci/light` runs this in a real light install, and test_packaging.py with the extras hidden.
"""

import contextlib
import io
import json
import sys
from pathlib import Path

from mmfire.cli import main
from mmfire.data.synthetic import write_clips, write_scenes
from mmfire.errors import EXTRAS

STORED = Path(__file__).parent / "stored"


def run(*arguments):
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as refusal:  # of an option
            code = refusal.code
    print("mmfire", *arguments, "->", code)
    return code, output.getvalue(), errors.getvalue()


def succeed(*arguments):
    code, output, errors = run(*arguments)
    assert code == 0, errors
    return output


def use():
    scenes, clips = write_scenes(Path("scenes"), count=6), write_clips(Path("clips"), 1, 15)
    photo, video = min(scenes.rglob("*.jpg")), min(clips.rglob("*.mp4"))

    reports = "--report", "flight.html", "--kml", "fires.kml", "--gpx", "fires.gpx"
    found = succeed("detect", photo, "--json", "--save", "drawn", *reports)
    assert json.loads(found)["status"] == "ok"
    assert "<html" in Path("flight.html").read_text("utf-8")
    assert "ap50" in succeed("evaluate", scenes, "--json", "--plot", "curve.png")
    succeed("watch", video, "--confirm-after", "0")
    succeed("watch", photo, "--preview")
    assert json.loads(succeed("replay", clips, "--model", "smoke", "--json"))

    code, _, errors = run("train", "compact_finetune", "--data", scenes)
    assert code == 2 and 'pip install ".[train]"' in errors, errors
    code, _, errors = run("detect", photo, "--model", STORED / "run" / "model.pth")
    assert code == 2 and "mmfire export" in errors, errors
    succeed("detect", photo, "--model", STORED / "run" / "model.onnx")
    assert not any(sys.modules.get(module) for module in EXTRAS)


if __name__ == "__main__":
    use()
