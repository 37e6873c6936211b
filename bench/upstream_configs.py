"""Every model config among TensorFlowASR's examples, and the sizes that TensorFlowASR gives their models."""

from pathlib import Path

# Trainable parameters. Those of versions 0, 1 and 2 were counted by building each config with that version's
# own classes, on TensorFlow 2.15. Version 3's are for 1000 tokens.
PARAMETERS = {
    "v0/conformer": 10_051_894,
    "v0/contextnet": 10_762_085,
    "v0/deepspeech2": 31_878_749,
    "v0/jasper": 90_505_373,
    "v0/streaming_transducer": 59_598_429,
    "v1/conformer": 10_336_390,
    "v1/contextnet": 12_044_366,
    "v1/deepspeech2": 31_878_749,
    "v1/jasper": 90_505_373,
    "v1/rnn_transducer": 60_240_070,
    "v2/ctc/conformer/char-small": 12_984_077,
    "v2/ctc/deepspeech2/base": 31_247_677,
    "v2/ctc/jasper/base": 90_505_373,
    "v2/ctc/transformer/base": 20_358_400,
    "v2/transducer/conformer/small-no-decay": 10_326_952,
    "v2/transducer/conformer/small": 10_326_952,
    "v2/transducer/contextnet/small": 10_770_096,
    "v2/transducer/rnnt/small": 33_247_040,
    "v2/transducer/rnnt/tiny": 2_712_064,
    "v2/transducer/transformer/base": 19_506_520,
    "v3/ctc/conformer/small": 13_153_128,
    "v3/ctc/deepspeech2/base": 34_852_104,
    "v3/transducer/conformer/small": 10_320_648,
    "v3/transducer/rnnt/small": 33_867_112,
}


def find_configs(shared: Path) -> dict[str, list[object]]:
    """Each config's arguments for stapes, by its name. Version 3's are composed as in its tutorial."""
    configs: dict[str, list[object]] = {}
    for version in sorted((shared / "tfasr").glob("v*")):
        for path in sorted(version.glob("examples/*/config.yml")):
            configs[f"{version.name}/{path.parent.name}"] = [path]
        models = version / "examples/models"
        for path in sorted(models.rglob("*.yml.j2")):
            model = str(path.relative_to(models)).removesuffix(".yml.j2")
            composed = [
                Path(__file__).parent / "upstream.yml.j2",
                f"--var=repodir={version}",
                f"--var=model={model}",
            ]
            configs[f"{version.name}/{model}"] = [*composed] if version.name == "v3" else [path]
    return configs
