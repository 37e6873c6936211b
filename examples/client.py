#!/usr/bin/env python3
"""Transcribes WAV files through a library that stapes compiled, with nothing but Python's own modules.

    stapes compile CONFIG --weights FILE --emit library -o speech
    python3 client.py speech/lib/libspeech.so recording.wav...

As a module, it gives `Recognizer`. Its calls release the GIL, so several recognizers can run on threads.
"""

import array
import ctypes
import sys
import wave
from collections.abc import Iterable
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_double, c_float, c_int32, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

API_VERSION = 1


# These mirror the structs of the library's header.
class ModelInfo(ctypes.Structure):
    _fields_ = (
        ("api_version", c_int32),
        ("sample_rate", c_int32),
        ("vocabulary_size", c_int32),
        ("streams", c_bool),
        ("chunk_seconds", c_double),
        ("look_ahead_seconds", c_double),
        ("window_seconds", c_double),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("threads", c_int32),
        ("device", c_int32),
        ("beam", c_int32),
        ("max_tokens", c_int32),
        ("has_alpha", c_bool),
        ("has_beta", c_bool),
        ("alpha", c_float),
        ("beta", c_float),
    )


class RawRecording(ctypes.Structure):
    _fields_ = (("samples", c_void_p), ("count", c_size_t))


class RawToken(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("start", c_double), ("id", c_int32), ("confidence", c_float))


class RawWord(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("start", c_double), ("end", c_double), ("confidence", c_float))


class RawTranscript(ctypes.Structure):
    _fields_ = (
        ("text", c_char_p),
        ("tokens", POINTER(RawToken)),
        ("words", POINTER(RawWord)),
        ("token_count", c_int32),
        ("word_count", c_int32),
        ("score", c_double),
    )


class RawSegment(ctypes.Structure):
    _fields_ = (
        ("text", c_char_p),
        ("start", c_double),
        ("end", c_double),
        ("first_word", c_int32),
        ("word_count", c_int32),
    )


class Prompt(ctypes.Structure):
    _fields_ = (("language", c_char_p), ("task", c_char_p), ("timestamps", c_bool))


class Error(ctypes.Structure):
    _fields_ = (("message", c_char * 512),)


@dataclass(frozen=True)
class Token:
    id: int
    start: float
    confidence: float


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class Segment:
    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Transcript:
    text: str
    tokens: list[Token]
    words: list[Word]
    score: float
    segments: list[Segment]  # Whisper's.


class Recognizer:
    """Use it in a `with` statement. Samples are mono, at `info.sample_rate`, with 1 as full scale."""

    def __init__(self, library: str | Path, options: Options | None = None) -> None:
        # libNAME.so has the functions NAME_open and so on.
        self.name = Path(library).name.removeprefix("lib").partition(".")[0]
        self.library = ctypes.CDLL(str(Path(library).absolute()))
        self.info, self.handle = ModelInfo(), c_void_p()
        self.function("info")(byref(self.info))
        if self.info.api_version != API_VERSION:
            raise RuntimeError(f"{library} has version {self.info.api_version} of the API, not {API_VERSION}")
        self.call("open", byref(options or Options()), byref(self.handle))

    def __enter__(self) -> "Recognizer":
        return self

    def __exit__(self, *_: object) -> None:
        self.function("close")(self.handle)
        self.handle = c_void_p()

    def function(self, call: str) -> Any:
        return getattr(self.library, f"{self.name}_{call}")

    def call(self, call: str, *arguments: object) -> None:
        error = Error()
        if self.function(call)(*arguments, byref(error)) != 0:
            raise RuntimeError(error.message.decode(errors="replace"))

    def ask(self, call: str, *arguments: object) -> Transcript:
        raw = RawTranscript()
        self.call(call, self.handle, *arguments, byref(raw))
        tokens = [Token(token.id, token.start, token.confidence) for token in raw.tokens[: raw.token_count]]
        words = [
            Word(word.text.decode(), word.start, word.end, word.confidence)
            for word in raw.words[: raw.word_count]
        ]
        found = POINTER(RawSegment)()
        count = self.function("segments")(self.handle, byref(found))
        segments = [Segment(segment.text.decode(), segment.start, segment.end) for segment in found[:count]]
        return Transcript(raw.text.decode(), tokens, words, raw.score, segments)

    def prompt(self, language: str | None = None, task: str | None = None, timestamps: bool = False) -> None:
        """What Whisper is to do with the recordings that follow. None keeps what its config says."""
        names = [None if name is None else name.encode() for name in (language, task)]
        self.call("prompt", self.handle, byref(Prompt(*names, timestamps)))

    def language(self) -> str:
        """The code of the last recording's language, if Whisper knows it."""
        function = self.function("language")
        function.restype = c_char_p
        return str(function(self.handle).decode())

    def give(self, call: str, samples: Iterable[float]) -> Transcript:
        floats = array.array("f", samples)
        return self.ask(call, c_void_p(floats.buffer_info()[0]), c_size_t(len(floats)))

    def transcribe(self, samples: Iterable[float]) -> Transcript:
        """A whole recording."""
        return self.give("transcribe", samples)

    def transcribe_all(self, recordings: Iterable[Iterable[float]]) -> list[Transcript]:
        """Whole recordings, of which as many run at once as the library's batch holds."""
        floats = [array.array("f", samples) for samples in recordings]
        queue = (RawRecording * len(floats))(*(RawRecording(*samples.buffer_info()) for samples in floats))
        self.call("queue", self.handle, queue, c_size_t(len(floats)))
        try:
            return [self.ask("next") for _ in floats]
        except BaseException:
            self.function("reset")(self.handle)  # The rest of the queue would outlive its memory.
            raise

    def feed(self, samples: Iterable[float]) -> Transcript:
        """What this piece of a recording adds to its transcript."""
        return self.give("feed", samples)

    def finish(self) -> Transcript:
        return self.ask("finish")

    def hypotheses(self) -> list[Transcript]:
        """What might stand in place of the last transcript, best first."""
        return [
            self.ask("hypothesis", rank) for rank in range(self.function("hypothesis_count")(self.handle))
        ]


def read_wav(path: str | Path, sample_rate: int) -> "array.array[float]":
    with wave.open(str(path), "rb") as audio:
        if (audio.getnchannels(), audio.getsampwidth(), audio.getframerate()) != (1, 2, sample_rate):
            raise RuntimeError(f"{path} is not 16-bit mono at {sample_rate} Hz")
        integers = array.array("h", audio.readframes(audio.getnframes()))
    return array.array("f", (integer / 32768 for integer in integers))


def main(library: str, *paths: str) -> None:
    with Recognizer(library) as recognizer:
        for path in paths:
            print(recognizer.transcribe(read_wav(path, recognizer.info.sample_rate)).text)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except (OSError, EOFError, RuntimeError, wave.Error) as failure:
        sys.exit(f"error: {failure}")
