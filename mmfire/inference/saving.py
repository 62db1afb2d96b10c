"""Saving annotated copies of photos and videos."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from mmfire.data.folders import is_video
from mmfire.data.images import write_image
from mmfire.data.video import write_video
from mmfire.inference.drawing import draw
from mmfire.inference.result import FrameResult

_CAPTIONS = {"warming_up": "warming up", "unsupported": "cannot see"}


def save_annotated(
    results: Iterable[FrameResult], places: Mapping[Path, Path]
) -> Iterator[FrameResult]:
    """Passes on results that have kept their pixels, saving each source at its place."""
    for source, own in groupby(results, lambda result: Path(result.source)):
        with ExitStack() as stack:
            add_frame = None
            for result in own:
                if result.pixels is not None:
                    picture = draw(
                        result.pixels, result.detections, caption=_CAPTIONS.get(result.status)
                    )
                    if is_video(source):
                        add_frame = add_frame or stack.enter_context(write_video(places[source]))
                        add_frame(picture, result.time)
                    else:
                        write_image(places[source], picture)
                yield result
