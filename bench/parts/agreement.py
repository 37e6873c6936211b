"""Pretrained models give the tokens and losses that transformers does."""

from agreement import wav2vec2, whisper
from report import Report

from parts import Setup

FAMILIES = [wav2vec2, whisper]


def measure(setup: Setup, report: Report) -> None:
    for family in FAMILIES:
        family.measure(setup, report)
