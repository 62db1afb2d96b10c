"""From a motion mask to blocks. All blocks lie on one grid, so that none is judged twice."""

import cv2
import numpy as np

CELL = 16
_SMALLEST_SIDE = 4
_SPECK, _GAP = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)


def tidy(mask: np.ndarray) -> np.ndarray:
    """Without specks, and with the fragments of one thing joined."""
    return cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_OPEN, _SPECK), cv2.MORPH_CLOSE, _GAP)


def region_blocks(mask: np.ndarray, block: int) -> np.ndarray:
    """For each block of the grid, whether the bounding rectangle of a region reaches into it."""
    chosen = np.zeros((mask.shape[0] // block, mask.shape[1] // block), bool)
    for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        if min(width, height) >= _SMALLEST_SIDE:
            bottom, right = (y + height - 1) // block + 1, (x + width - 1) // block + 1
            chosen[y // block : bottom, x // block : right] = True
    return chosen


def block_means(image: np.ndarray, block: int) -> np.ndarray:
    return cv2.resize(image, None, fx=1 / block, fy=1 / block, interpolation=cv2.INTER_AREA)


def cell_corners(blocks: np.ndarray, block: int) -> np.ndarray:
    """(blocks, cells, 2): the top and left of each 16-pixel cell of the chosen blocks."""
    within = np.indices((block // CELL, block // CELL)).reshape(2, -1).T * CELL
    return np.argwhere(blocks)[:, None] * block + within
