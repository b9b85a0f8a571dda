"""Log-mel frames of each recording, by Kaldi's recipe: windows of 25 ms, every 10 ms."""

from collections.abc import Callable, Sequence
from pathlib import Path
from zipfile import ZipFile

import kaldi_native_fbank
import numpy as np
import soundfile
import soxr

from nmtkit.backends.processes import in_processes
from nmtkit.formats.arrays import MAX_FRAMES, Frames
from nmtkit.formats.folders import writing
from nmtkit.preprocessing.file_lists import ListedFile

SAMPLE_RATE = 16_000
BANDS = 40
FRAMES_A_SECOND = 100
# It is about 60 dB, in natural logarithms of power. Digital silence would otherwise dwarf the speech.
DYNAMIC_RANGE = 14.0
JOB_RECORDINGS = 50


def log_mel_frames(listed: ListedFile) -> Frames:
    """Give [frames, BANDS], less their mean, so that loudness and the microphone matter little."""
    try:
        with soundfile.SoundFile(listed.path) as file:
            if not 0.03 <= (seconds := file.frames / file.samplerate) <= MAX_FRAMES / FRAMES_A_SECOND:
                raise ValueError(f"it lasts {seconds:.2f} s, and must last 0.03 to {MAX_FRAMES // FRAMES_A_SECOND}")
            samples = soxr.resample(
                file.read(dtype="float32", always_2d=True).mean(axis=1), file.samplerate, SAMPLE_RATE
            )
        options = kaldi_native_fbank.FbankOptions()
        options.frame_opts.samp_freq = SAMPLE_RATE
        options.frame_opts.dither = 0
        options.mel_opts.num_bins = BANDS
        bank = kaldi_native_fbank.OnlineFbank(options)
        bank.accept_waveform(SAMPLE_RATE, (samples * 2**15).tolist())  # Kaldi's scale is that of 16-bit integers.
        bank.input_finished()
        frames = np.stack([bank.get_frame(number) for number in range(bank.num_frames_ready)])
    except (soundfile.SoundFileError, ValueError) as error:
        raise listed.unreadable("sound", error) from None
    frames = np.maximum(frames, frames.max() - DYNAMIC_RANGE)
    return frames - frames.mean(axis=0)


def write_frames(listed: Sequence[ListedFile], out: Path, cores: int, progress: Callable[[int], None]) -> None:
    """Write what `numpy.savez` would, without holding all of it in memory."""
    jobs = (listed[start : start + JOB_RECORDINGS] for start in range(0, len(listed), JOB_RECORDINGS))
    results = in_processes(lambda job: list(map(log_mel_frames, job)), jobs, cores)
    with writing(out) as file, ZipFile(file, "w") as archive:
        for row, frames in enumerate(frames for result in results for frames in result):
            with archive.open(f"arr_{row}.npy", "w") as member:
                np.lib.format.write_array(member, frames)
            progress(row + 1)
