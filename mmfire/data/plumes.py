"""Generated smoke: billows that rise from a source, widen, lean with the wind and thin out."""

import cv2
import numpy as np

from mmfire.data.frames import Size

_TEXTURE = 64


class Plume:
    """A random plume for frames of `size`. Lengths are in units of its own height."""

    def __init__(self, size: Size, rng: np.random.Generator, opacity: tuple[float, float]) -> None:
        width, height = size
        tall = rng.uniform(0.3, 0.9) * min(size)
        source = rng.uniform(0.2, 0.8) * width, rng.uniform(max(0.45 * height, 0.7 * tall), height)
        y, x = np.mgrid[:height:2, :width:2].astype(np.float32)  # smoke has no fine detail
        across, up = (x - source[0]) / tall, (source[1] - y) / tall
        lean = rng.uniform(-1.1, 1.1)
        self.along = np.float32(np.sin(lean)) * across + np.float32(np.cos(lean)) * up
        self.aside = np.float32(np.cos(lean)) * across - np.float32(np.sin(lean)) * up
        self.radius = 0.04 + rng.uniform(0.15, 0.4) * self.along.clip(0)
        self.thickness = (12 * self.along).clip(0, 1) * (3 * (1.2 - self.along)).clip(0, 1)
        self.thickness *= rng.uniform(*opacity)
        self.speed = float(np.exp(rng.uniform(np.log(0.04), np.log(0.4))))  # a second
        self.grain = rng.uniform(4, 9)
        self.colour = (rng.uniform(40, 235) * rng.uniform(0.96, 1.04, 3)).astype(np.float32)
        self.textures = rng.standard_normal((4, _TEXTURE, _TEXTURE), np.float32)
        reach = (self.thickness > 0) & (np.abs(self.aside) < 1.3 * self.radius)
        left, top, wide, high = cv2.boundingRect(reach.view(np.uint8))
        self.box = 2.0 * np.array([left, top, left + wide, top + high])

    def over(self, rgb: np.ndarray, seconds: float) -> np.ndarray:
        sway, large, medium, small = (self._billows(layer, seconds) for layer in range(4))
        billows = 0.6 * large + 0.35 * medium + 0.2 * small
        inside = 1.1 - np.abs(self.aside / self.radius + 0.35 * sway) + 0.6 * billows
        alpha = self.thickness * inside.clip(0, 1)
        shade = 1 + 0.12 * (medium + 0.6 * small)
        alpha, shade = (cv2.resize(one, rgb.shape[1::-1]) for one in (alpha, shade))
        smoke = cv2.merge([cv2.convertScaleAbs(shade, alpha=float(part)) for part in self.colour])
        return cv2.blendLinear(smoke, rgb, alpha, 1 - alpha)

    def _billows(self, layer: int, seconds: float) -> np.ndarray:
        """Layers rise at different speeds, so the shapes that they make keep changing."""
        scale = self.grain * 2.0 ** (layer - 1)
        risen = self.speed * seconds * (0.8, 1.0, 1.25, 0.75)[layer]
        drifted = self.speed * seconds * (0.0, 0.1, -0.2, 0.2)[layer]
        x, y = (scale * shift % _TEXTURE for shift in (drifted, risen))
        places = scale * self.aside - x, scale * self.along - y
        return cv2.remap(self.textures[layer], *places, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
