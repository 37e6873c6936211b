"""Writes recorded_whisper.json. Run it with the benchmark's Python, which has transformers."""

import json
import sys
import tempfile
from pathlib import Path

from tiny_whisper import CASES, RECORDED, ROWS, TRAINING, WARY, write_corpus, write_folder

sys.path.append(str(Path(__file__).parents[2] / "bench/agreement"))
import whisper_in_transformers as reference

with tempfile.TemporaryDirectory() as temporary:
    place = Path(temporary)
    write_corpus(place)
    folder = str(write_folder(place / "model"))
    rows = [(str(place / f"{index}.wav"), text) for index, (_, text) in enumerate(ROWS)]
    greedy = reference.greedy(folder, [path for path, _ in rows])
    assert min(gap for row in greedy for gap in row.pop("gaps")) > 1e-3
    cases = [{"path": str(place / name), "own_windows": True, **options} for name, _, options in CASES]
    wary = {"path": str(place / "long.wav"), "own_windows": True, "temperature": 0.0, **WARY}
    *generated, skipping, hearing = reference.generate(
        folder, [*cases, wary, wary | {"no_speech_threshold": 1}]
    )
    assert 0 < len(skipping["tokens"]) < len(hearing["tokens"])
    recorded = {
        "greedy": [row["tokens"] for row in greedy],
        "cases": generated,
        "wary": skipping,
        "reading": hearing,
        "losses": reference.train(folder, rows, **TRAINING),
    }
lines = ",\n".join(f' "{name}": {json.dumps(value)}' for name, value in recorded.items())
RECORDED.write_text(f"{{\n{lines}\n}}\n")
