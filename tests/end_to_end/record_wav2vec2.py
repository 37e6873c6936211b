"""Writes recorded_wav2vec2.json anew, with a Python that has bench/requirements-transformers.txt's packages:

PYTHONPATH=bench python tests/end_to_end/record_wav2vec2.py
"""

import json
import tempfile
from pathlib import Path

import transformers
from agreement.wav2vec2_in_transformers import score, train
from safetensors.numpy import save_file
from tiny_wav2vec2 import TUNINGS, lora_factors, write_data, write_folder


def main() -> None:
    lines = [f'"transformers": "{transformers.__version__}"']
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        scored, trained = write_data(scratch)
        save_file(lora_factors(), scratch / "factors.safetensors")
        TUNINGS["stable"]["lora"]["factors"] = scratch / "factors.safetensors"
        for variant, settings in TUNINGS.items():
            folder = write_folder(scratch / variant, variant)
            for part, rows in ("rows", score(folder, scored)), ("steps", train(folder, trained, settings)):
                timeless = [json.dumps({key: row[key] for key in row if key != "seconds"}) for row in rows]
                lines.append(f'"{variant} {part}": [\n  ' + ",\n  ".join(timeless) + "]")
    Path(__file__).with_name("recorded_wav2vec2.json").write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main()
