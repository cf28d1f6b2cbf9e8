"""Video files, written a picture at a time so that memory does not grow with their length."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from dqn_runner.errors import InputError, RunError, import_extra
from dqn_runner.storage.files import replacing

_CLEAR = 255  # the palette entry of a pixel that stays as it was


class Gif:
    """Each frame holds only the pixels that changed, in a palette of their own."""

    def __init__(self, file: BinaryIO, fps: float) -> None:
        self._file = file
        self._milliseconds = max(20, round(100 / fps) * 10)  # browsers slow down anything faster
        self._previous: np.ndarray | None = None
        self.size = 0, 0

    def add(self, picture: Image.Image) -> None:
        pixels = np.asarray(picture)
        if self._previous is None:
            self.size = picture.size
            self._file.writelines(GifImagePlugin.getheader(Image.new("P", self.size), info={"loop": 0})[0])
            changed = np.ones(pixels.shape[:2], bool)
        else:
            differs = pixels != self._previous
            changed = differs[..., 0] | differs[..., 1] | differs[..., 2]
            changed[0, 0] |= not changed.any()
        self._previous = pixels
        colours = Image.fromarray(pixels[changed][None]).quantize(_CLEAR)
        indices = np.full(changed.shape, _CLEAR, np.uint8)
        indices[changed] = np.asarray(colours)[0]
        box = Image.fromarray(changed).getbbox()
        assert box is not None
        frame = Image.fromarray(indices).crop(box)
        frame.putpalette(bytes(colours.getpalette() or ()).ljust(3 * 256, b"\0"))
        settings = {"duration": self._milliseconds, "transparency": _CLEAR, "disposal": 1, "include_color_table": True}
        self._file.writelines(GifImagePlugin.getdata(frame, box[:2], **settings))

    def close(self) -> None:
        self._file.write(b";")


class Mp4:
    """H.264 in yuv420p, which every player opens, and which needs even sides."""

    def __init__(self, file: BinaryIO, fps: float) -> None:
        self._av = import_extra("av", "video", "An .mp4 video (a .gif does not)")
        self._container = self._av.open(file, "w", format="mp4")
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(100))
        self._stream.pix_fmt, self._stream.options = "yuv420p", {"crf": "18", "preset": "veryfast"}

    def add(self, picture: Image.Image) -> None:
        pixels = np.pad(np.asarray(picture), ((0, picture.height % 2), (0, picture.width % 2), (0, 0)), "edge")
        if not self._stream.codec_context.is_open:
            self._stream.height, self._stream.width = pixels.shape[:2]
        self._container.mux(self._stream.encode(self._av.VideoFrame.from_ndarray(pixels, "rgb24")))

    def close(self) -> None:
        with self._container:
            if self._stream.codec_context.is_open:
                self._container.mux(self._stream.encode())


@contextmanager
def video_file(path: Path, fps: float) -> Iterator[Callable[[Image.Image], None]]:
    """Gives the function that adds a picture. An earlier file is replaced only once this one is whole."""
    try:
        with ExitStack() as cleanup:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                file = cleanup.enter_context(replacing(path))
            except OSError as error:
                raise InputError(f"Cannot write {path} ({error.strerror}). Choose another place.") from error
            writer = (Gif if path.suffix.lower() == ".gif" else Mp4)(file, fps)
            cleanup.callback(writer.close)
            yield writer.add
    except OSError as error:
        raise RunError(f"Cannot write {path} ({error.strerror}). Free some space, or choose another place.") from error
