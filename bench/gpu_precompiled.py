#!/usr/bin/env python3
"""Answers conform.py's `stapes import` and `stapes compile` in the pack, with what stapes made before."""

import argparse
import shutil
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("command", choices=["import", "compile"])
parser.add_argument("inputs", type=Path, nargs="+")
parser.add_argument("-o", dest="output", required=True)
parser.add_argument("--precision")
parser.add_argument("--buckets")
options = parser.parse_args()
name = "weights" if options.command == "import" else f"{options.precision}-{options.buckets}"
shutil.copy(options.inputs[0].parent / name, options.output)
