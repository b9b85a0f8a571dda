"""A pretrained network's vector for each image."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image, ImageOps

from nmtkit.backends.devices import Hardware
from nmtkit.errors import NmtkitError
from nmtkit.formats.arrays import writing_array
from nmtkit.preprocessing.file_lists import ListedFile

BATCH_IMAGES = {"cpu": 4, "cuda": 64}
BATCHES_AT_ONCE = 16
DECODED_SIZE = 512, 512  # A JPEG is decoded no larger than it takes to cover this.
MAX_ASPECT = 20


class ImageEncoder:
    def __init__(self, name: str, hardware: Hardware) -> None:
        """`name` is a folder, or a model on the Hugging Face hub. Neither its own code nor a pickle is ever loaded."""
        transformers.logging.set_verbosity_error()  # It would list the classifier's weights, which we leave out.
        transformers.logging.disable_progress_bar()
        try:
            self.processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            network, report = transformers.AutoModel.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise NmtkitError(f"cannot load the network {name} ({reason}). Give --network a local folder.") from None
        # transformers fills missing weights with random numbers. A ViT classifier has no pooler, and needs none.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise NmtkitError(f"the network {name} lacks weights, such as {missing[0]}. Choose another --network.")
        self.name = name
        self.hardware = hardware
        self.has_pooler = not report["missing_keys"]
        self.network = network.eval().to(hardware.device, hardware.dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, batch: Sequence[ListedFile]) -> NDArray[np.float32]:
        """Give [images, F]."""
        pixels = self.processor([open_image(each) for each in batch], return_tensors="pt").pixel_values
        pixels = pixels.to(self.hardware.device, self.hardware.dtype, memory_format=torch.channels_last)
        outputs = self.network(pixels)
        if outputs.get("pooler_output") is None:
            raise NmtkitError(f"the network {self.name} gives no vector for a whole image. Choose another --network.")
        # Without a pooler, the vector is the class token's state, which is what the classifier reads.
        vectors = outputs.pooler_output if self.has_pooler else outputs.last_hidden_state[:, 0]
        return vectors.flatten(1).float().cpu().numpy()


def open_image(listed: ListedFile) -> Image.Image:
    """Open an image as a viewer shows it: upright, in RGB, and on white where it is transparent."""
    try:
        with Image.open(listed.path) as file:
            file.draft("RGB", DECODED_SIZE)
            image = ImageOps.exif_transpose(file)
            if max(image.size) > MAX_ASPECT * min(image.size):  # Scaled up by its short side, it would be huge.
                image = ImageOps.fit(image, (min(image.size), min(image.size)))
            if image.mode.startswith("I"):  # `convert` would clip 16-bit grey.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise listed.unreadable("an image", error) from None


def write_vectors(
    listed: Sequence[ListedFile], out: Path, network: str, hardware: Hardware, progress: Callable[[int], None]
) -> None:
    """Write a vector for each line. An image is computed once, and its vector is kept only until its last line."""
    encoder = ImageEncoder(network, hardware)
    workers = hardware.workers()
    size = BATCH_IMAGES[hardware.device.type]
    paths = [each.path.resolve() for each in listed]
    last_rows = {path: row for row, path in enumerate(paths)}
    vectors: dict[Path, NDArray[np.float32]] = {}
    step = size * BATCHES_AT_ONCE * workers.count
    with writing_array(out, np.float32) as append:
        for start in range(0, len(listed), step):
            rows = range(start, min(start + step, len(listed)))
            new = {paths[row]: listed[row] for row in reversed(rows) if paths[row] not in vectors}
            images = list(new.values())
            batches = workers.map(encoder, (images[at : at + size] for at in range(0, len(new), size)))
            vectors |= zip(new, (vector for batch in batches for vector in batch), strict=True)
            append(np.stack([vectors[paths[row]] for row in rows]))
            vectors = {path: vector for path, vector in vectors.items() if last_rows[path] > rows[-1]}
            progress(rows.stop)
