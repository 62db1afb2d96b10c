"""The files of a data set, and which of them belong together."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath, PureWindowsPath

from mmfire.data.folders import is_image, list_files

_PART_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_PART_FOLDER = re.compile(r"(train|val|test)(?:ing|id|idation)?[0-9]*")


def read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig").splitlines()


def part_in_name(name: str) -> str | None:
    """`val` for a file called instances_val2017."""
    found = _PART_WORD.search(name.lower())
    return found[1] if found else None


def portable(path: str) -> PurePath:
    """A path as another machine wrote it, with either kind of slash."""
    return PureWindowsPath(path.strip())


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class FileIndex:
    """Finds files by their name without its suffix; of namesakes, those in the likeliest folder."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self._by_stem[_key(file.stem)].append(file)

    def namesakes(self, stem: str) -> list[Path]:
        return self._by_stem.get(_key(stem), [])

    def nearest(self, wanted: PurePath) -> list[Path]:
        """The best matches for a path that may be wrong in its folders, case or suffix."""
        folders = [_key(folder) for folder in wanted.parent.parts]

        def likeness(file: Path) -> tuple[int, bool, bool, int]:
            own = [_key(folder) for folder in file.parent.parts]
            shared = len(set(own) & set(folders))
            return shared, own == folders, file.name == wanted.name, -len(own)

        scored = [(likeness(file), file) for file in self.namesakes(wanted.stem)]
        best = max((score for score, _ in scored), default=None)
        return [file for score, file in scored if score == best]


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = list_files(root)
        self.images = [file for file in self.files if is_image(file)]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def folders_of(self, file: Path) -> list[str]:
        """The lower-case names of the folders between the root and `file`."""
        return [folder.lower() for folder in file.relative_to(self.root).parent.parts]

    def part_of(self, file: Path) -> str | None:
        """`val` for a file in a folder called valid."""
        matches = map(_PART_FOLDER.fullmatch, reversed(self.folders_of(file)))
        return next((match[1] for match in matches if match), None)
