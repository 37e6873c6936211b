"""Beyond each limit of docs/limits.md, the refusal comes within a cap on memory and on processor time."""

import os
import resource
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAPES = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve()
CONFIGS = ROOT / "tests/models/configs"
MODEL = "--set=model_config.config."
MOST_BYTES, MOST_SECONDS = 512 << 20, 5


@pytest.fixture(scope="module")
def is_sanitized() -> bool:
    """A sanitizer reserves terabytes, and takes several times as long."""
    return b"san_init" in STAPES.read_bytes()


def refusal(is_sanitized: bool, *words: object) -> str:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS * (10 if is_sanitized else 1),) * 2)
        if not is_sanitized:
            resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES,) * 2)

    command = [str(word) for word in (STAPES, "plan", *words)]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False)
    assert done.returncode in (1, 2), done.stderr[-1000:]
    return done.stderr


def aliases(first: str, each: str, count: int) -> str:
    """`each` is a value with * for the alias of the line above."""
    lines = [f"x-{line}: &a{line} {each.replace('*', f'*a{line - 1} ')}\n" for line in range(1, count)]
    return f"x-0: &a0 {first}\n" + "".join(lines)


EXPANSION = "expands to more than 32 MiB"
LONG = "{% set a = '" + "a" * 2000000 + "' %}"
TEXTS = {
    "file": ("#" * (5 << 20), "at most 4 MiB"),
    "imports": ('{% include "config.yml" %}', "more than 32 files deep"),
    "lookups": ('{% for i in range(50000) %}{% include "none" ignore missing %}{% endfor %}', EXPANSION),
    "brackets": ("{{ " + "(" * 100000 + " }}", "more than 200 levels deep"),
    "operators": ("{{ 1" + " + 1" * 100000 + " }}", "more than 200 levels deep"),
    "blocks": ("{% if true %}" * 10000, "more than 200 levels deep"),
    "loops": ("{% for i in range(1000) %}" * 5 + "{% endfor %}" * 5, EXPANSION),
    "range": ("{{ range(10 ** 15) }}", EXPANSION),
    "repeats": ("{{ 'ab' * 10 ** 15 }}", EXPANSION),
    "doubling": ("{% set a = 'ab' %}" + "{% set a = a ~ a %}" * 60, EXPANSION),
    "shared lists": ("{% set a = [] %}" + "{% set a = [a, a] %}" * 60 + "{{ a }}", EXPANSION),
    "long comparisons": (
        LONG + "{{ ([a] * 50000) | max | length }}",
        EXPANSION,
    ),
    "long searches": (
        LONG + "{{ ('b' ~ a) | trim(a | upper ~ 'a') }}",
        EXPANSION,
    ),
    "nesting": ("[" * 1000000, "more than 64 levels deep"),
    "values": ("[" + "0," * 1000000 + "]", "more than 200000 values"),
    "alias bomb": (aliases("[0]", "[*, *, *]", 40), "more than 200000 values, with its aliases written out"),
    "merge bomb": (aliases("{a: 0}", "{b: *, <<: [*, *]}", 30), "more than 200000 values, with its aliases"),
    "alias chain": (aliases("[0]", "[*]", 100), "more than 64 levels deep, with its aliases written out"),
    "alias text": (aliases("a" * 100000, "[*, *]", 12), "more than 32 MiB of text, with its aliases"),
    "stand-ins": ("".join(f"# stapes{serial}variable\n" for serial in range(100000)), "expected a config"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_config_beyond_a_limit(name: str, is_sanitized: bool, tmp_path: Path) -> None:
    (tmp_path / "config.yml").write_text(TEXTS[name][0])
    assert TEXTS[name][1] in refusal(is_sanitized, tmp_path / "config.yml", "--buckets=1x5")


def test_a_config_without_an_end(is_sanitized: bool) -> None:
    assert "at most 4 MiB" in refusal(is_sanitized, "/dev/zero", "--buckets=1x5")


SPEECH = MODEL + "speech_config."
BLOCKS = [
    f"{MODEL}block_{key}={[value] * 1000}" for key, value in [("channels", 2), ("kernels", 2), ("dropout", 0)]
]
SIZES = {
    "width": ("conformer", [MODEL + "encoder_dmodel=1000001"], "from 1 to 1000000"),
    "depth": ("conformer", [MODEL + "encoder_num_blocks=1001"], "from 1 to 1000"),
    "tensors": ("conformer", [MODEL + "encoder_num_blocks=1000"], "at most 10000 tensors"),
    "layers of layers": ("jasper", [MODEL + "nsubblocks=1000", *BLOCKS], "at most 10000 tensors"),
    "weights": ("conformer", [MODEL + "encoder_dmodel=1000000"], "at most 2^36"),
    "filters": ("conformer", [SPEECH + "num_feature_bins=1000000"], "above the limit of 4096 filters"),
    "transform": ("conformer", [SPEECH + "nfft=65536", SPEECH + "frame_ms=1000"], "above the limit of 2^25"),
    "buckets": ("conformer", ["--buckets=257"], "256"),
    "named buckets": ("conformer", ["--buckets=" + ",".join(f"{n}x5" for n in range(1, 258))], "256"),
    "seconds": ("conformer", ["--buckets=100000000x5"], "a bucket may last at most"),
    "tokens": ("conformer", ["--buckets=1x2000000"], "1048576"),
    "batch": ("conformer", ["--batch-size=65537"], "from 1 to 65536"),
    "elements": ("conformer", ["--buckets=100000x1000000", "--batch-size=65536"], "the limit is 2^42"),
}


@pytest.mark.parametrize("name", SIZES)
def test_a_size_beyond_a_limit(name: str, is_sanitized: bool) -> None:
    model, options, message = SIZES[name]
    buckets = [] if options[0].startswith("--buckets") else ["--buckets=1x5"]
    assert message in refusal(is_sanitized, CONFIGS / f"{model}.yml", *options, *buckets)
