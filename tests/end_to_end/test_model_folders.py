"""Hugging Face folders as people have them, through the commands that generate no code."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tiny_wav2vec2 as tiny
import tiny_whisper
from harness import STAPES, run
from safetensors.numpy import load_file, save_file

SMALL = ("--buckets=0.5x6", "--json")
WEIGHTS = tiny.weights_of("base")


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return tiny.write_folder(tmp_path / "model", "base")


def change(path: Path, **keys: Any) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()) | keys, indent=2))


def line_of(path: Path, key: str) -> str:
    lines = [f'"{key}"' in line for line in path.read_text().splitlines()]
    return f"{path}:{1 + lines.index(True)}"


def plan(*words: object) -> Any:
    return json.loads(run(STAPES, "plan", *words).stdout)


def refusal(*words: object) -> str:
    return run(STAPES, *words, status=1).stderr


def check_import(folder: Path, wanted: dict[str, Any] = WEIGHTS) -> None:
    output = folder.parent / "imported.safetensors"
    run(STAPES, "import", folder, "-o", output)
    renames = {
        "parametrizations.weight.original0": "weight_g",
        "parametrizations.weight.original1": "weight_v",
    }
    found = load_file(output)
    assert len(found) == len(wanted)
    for name, values in wanted.items():
        stem, _, end = name.partition("conv.")
        assert np.array_equal(found[f"{stem}conv.{renames[end]}" if end in renames else name], values), name


def save_as_bf16(tensors: dict[str, Any], path: Path) -> None:
    save_file(
        {name: (values.view(np.uint32) >> 16).astype(np.uint16) for name, values in tensors.items()}, path
    )
    content = path.read_bytes()
    end = 8 + struct.unpack("<Q", content[:8])[0]
    table = content[8:end].replace(b'"U16"', b'"BF16"')
    path.write_bytes(struct.pack("<Q", len(table)) + table + content[end:])


def test_shards_of_narrow_types_behind_links_give_the_same_weights(folder: Path, tmp_path: Path) -> None:
    names = list(WEIGHTS)
    shards = {"first.safetensors": names[::2], "second.safetensors": names[1::2]}
    save_file({name: WEIGHTS[name].astype(np.float16) for name in names[::2]}, folder / "first.safetensors")
    save_as_bf16({name: WEIGHTS[name] for name in names[1::2]}, folder / "second.safetensors")
    weight_map = {name: shard for shard, members in shards.items() for name in members}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "model.safetensors").unlink()
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for path in folder.iterdir():
        (snapshot / path.name).symlink_to(Path("../model") / path.name)
    check_import(snapshot)
    (folder / "second.safetensors").unlink()
    assert "second.safetensors: error: cannot read" in refusal("import", snapshot, "-o", tmp_path / "out")


def test_every_f16_is_widened_exactly(folder: Path) -> None:
    values = np.array([0, 6e-8, -3e-5, 6.1e-5, 0.333, -1, 1000.5, 65504], np.float16)
    save_file(WEIGHTS | {"lm_head.bias": values}, folder / "model.safetensors")
    check_import(folder, WEIGHTS | {"lm_head.bias": values.astype(np.float32)})


def test_a_folder_is_read_as_transformers_5_saves_it(folder: Path, tmp_path: Path) -> None:
    change(folder / "tokenizer_config.json", model_max_length=int(1e30), backend="custom")
    features = json.loads((folder / "preprocessor_config.json").read_text())
    (folder / "preprocessor_config.json").unlink()
    (folder / "processor_config.json").write_text(json.dumps({"feature_extractor": features}))
    done = run(STAPES, "plan", folder, *SMALL)
    assert (json.loads(done.stdout)["sample_rate"], done.stderr) == (8000, "")
    changes = ("preprocessor_config.do_normalize=false", "tokenizer_config.do_lower_case=true")
    run(STAPES, "export", folder, *(f"--set=model_config.{key}" for key in changes), "-o", tmp_path / "out")
    saved = json.loads((tmp_path / "out/processor_config.json").read_text())
    assert saved == {"feature_extractor": features | {"do_normalize": False}}


def test_a_checkpoint_without_a_head_has_shorter_names(folder: Path) -> None:
    body = {name: values for name, values in WEIGHTS.items() if not name.startswith("lm_head")}
    save_file(
        {name.removeprefix("wav2vec2."): values for name, values in body.items()},
        folder / "model.safetensors",
    )
    check_import(folder, body)


def test_a_tied_weight_may_have_either_name_but_one_value(tmp_path: Path) -> None:
    folder = tiny_whisper.write_folder(tmp_path / "whisper")
    path, name = folder / "model.safetensors", "model.decoder.embed_tokens.weight"
    weights = load_file(path)
    both = weights | {"proj_out.weight": weights[name].copy()}
    for saved in (both, {key: values for key, values in both.items() if key != name}):
        save_file(saved, path)
        check_import(folder, weights)
    save_file(both | {"proj_out.weight": -weights[name]}, path)
    assert "but the config ties them" in refusal("import", folder, "-o", tmp_path / "out")


def test_weights_that_cannot_be_used_are_named(folder: Path, tmp_path: Path) -> None:
    command, weights = ("compile", folder, *SMALL, "-o", tmp_path / "program"), folder / "model.safetensors"
    save_file(WEIGHTS | {"lm_head.bias": np.zeros(9, np.float32)}, weights)
    assert "'lm_head.bias' is [9] in the weights, but [8]" in refusal(*command)
    save_file({name: values for name, values in WEIGHTS.items() if "1.attention.k_proj" not in name}, weights)
    assert "layers.1.attention.k_proj.weight' is missing" in refusal(*command)
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(*command)
    weights.rename(folder / "pytorch_model.bin")
    assert "only in pytorch_model.bin" in refusal(*command)
    assert not (tmp_path / "program").exists()


def test_what_lora_has_learned_is_never_passed_over(folder: Path, tmp_path: Path) -> None:
    tuned, output = tmp_path / "tuned.safetensors", tmp_path / "out"
    factor = "wav2vec2.encoder.layers.0.attention.q_proj.lora_B.weight"
    save_file(
        WEIGHTS | {name: np.ones((tiny.WIDTH, 8), np.float32) for name in (factor, "optimizer/m")}, tuned
    )
    for command in (
        ("import", folder, tuned),
        ("compile", folder, f"--set=learning_config.pretrained={tuned}"),
    ):
        assert f"this model has no '{factor}'" in refusal(*command, "-o", output)
    done = run(STAPES, "import", folder, tuned, "--set=learning_config.lora.rank=8", "-o", output)
    assert "warning" not in done.stderr
    (folder / "adapter_config.json").write_text("{}")
    assert "adapter_config.json: error: a PEFT adapter is not read" in refusal("plan", folder)


def test_the_large_variant_is_planned_from_its_config_alone(tmp_path: Path) -> None:
    sizes = {
        "hidden_size": 1024,
        "intermediate_size": 4096,
        "num_hidden_layers": 24,
        "num_attention_heads": 16,
    }
    norms = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "wav2vec2", **sizes, **norms}))
    assert plan(tmp_path, *SMALL)["parameters"] == 315_471_520  # As transformers counts them.
    assert "no vocab.json" in refusal("compile", tmp_path, "-o", tmp_path / "program")


def test_a_plan_for_inference_needs_no_weights(folder: Path) -> None:
    options = ("--inference", "--buckets=0.5x1", "--json")
    with_weights = plan(folder, *options, "--weights", folder)
    (folder / "model.safetensors").unlink()
    assert plan(folder, *options) == with_weights
    huge = (
        "--set=model_config.config.intermediate_size=1000000",
        "--set=model_config.config.hidden_size=200",
    )
    for precision in ("--precision=f32", "--precision=bf16"):  # A CPU stores f32 in both.
        assert "the weights take 3.2 GB" in refusal("plan", folder, *options, *huge, precision)


def test_there_are_buckets_without_data(folder: Path) -> None:
    buckets = plan(folder, "--json")["buckets"]
    assert buckets[-1]["seconds"] >= 35
    assert buckets[0]["batch"] > buckets[-1]["batch"]
    assert {
        bucket["batch"] for bucket in plan(folder, "--json", "--set=learning_config.batch_size=3")["buckets"]
    } == {3}


def test_a_frozen_layer_has_no_gradient_and_no_state(folder: Path) -> None:
    whole = plan(folder, *SMALL)
    frozen = plan(folder, *SMALL, "--set=learning_config.freeze=[feature_extractor, 'layers.[0-0]']")
    names = [name for name in WEIGHTS if "feature_extractor" in name or ".layers.0." in name]
    count = sum(WEIGHTS[name].size for name in names)
    assert frozen["parameters"] == whole["parameters"] - count
    assert frozen["peak_bytes"] <= whole["peak_bytes"] - 8 * count
    only_head = plan(
        folder, *SMALL, "--set=learning_config.freeze=*", "--set=learning_config.trainable=lm_head"
    )
    assert only_head["buckets"][0]["flops"] < 0.45 * whole["buckets"][0]["flops"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("learning_config.freeze=[encoder, feature]", "learning_config.freeze: 'feature' matches no weight"),
        ("learning_config.lora.layers=query", "learning_config.lora.layers: 'query' matches no linear layer"),
        ("learning_config.label_smoothing=0.1", "only a model with an attention decoder"),
        (
            "model_config.config.hiden_dropout=0",
            "config.hiden_dropout: unknown key; did you mean 'hidden_dropout'",
        ),
        ("model_config.config.num_attention_heads=5", "5 does not divide hidden_size, 24"),
        ("model_config.config.vocab_size=7", "gives 'C' the id 7"),
        ("decoder_config.blank_index=3", "decoder_config.blank_index: unknown key"),
    ],
)
def test_a_bad_setting_is_named(folder: Path, setting: str, message: str) -> None:
    assert message in refusal("plan", folder, *SMALL, "--set", setting)


def test_a_folders_keys_are_named_by_file_and_line(folder: Path) -> None:
    config = folder / "config.json"
    change(config, id2label={"0": 'a": "'}, novelty=1)
    assert f"{line_of(config, 'novelty')}: warning: novelty:" in run(STAPES, "plan", folder, *SMALL).stderr
    change(config, add_adapter=True, hidden_act="gelu_new")
    messages = refusal("plan", folder, *SMALL)
    assert f"{line_of(config, 'add_adapter')}: error: add_adapter:" in messages
    assert f"{line_of(config, 'hidden_act')}: error: hidden_act: 'gelu_new' is not supported" in messages
    config.write_text('{\n"model_type": "bert"}')
    assert f"{config}:2: error: model_type:" in refusal("plan", folder)
    config.write_text('{\n"model_type": "wav2vec2",\n}')
    assert f"{config}:3: error: bad JSON" in refusal("plan", folder)


def test_an_export_replaces_only_an_earlier_one(folder: Path, tmp_path: Path) -> None:
    def contents(path: Path) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in path.iterdir()}

    exported, other = tmp_path / "exported", tiny.write_folder(tmp_path / "other", "stable")
    run(STAPES, "export", other, "-o", exported)
    (exported / "README.md").write_text("mine")
    run(STAPES, "export", folder, "-o", exported)
    assert (exported / "README.md").read_text() == "mine"
    check_import(exported, WEIGHTS | {"wav2vec2.masked_spec_embed": np.zeros(tiny.WIDTH)})

    before = contents(exported), contents(other), contents(folder)
    assert "in the config's model" in refusal("export", folder, other, "-o", exported)
    assert "not from an earlier export" in refusal("export", folder, "-o", other)
    assert "overwrite an input" in refusal("export", folder, exported, "-o", folder)
    assert "in the config's model" in refusal("export", folder, other, "-o", tmp_path / "new")
    assert (contents(exported), contents(other), contents(folder)) == before
    assert not (tmp_path / "new").exists()


def test_a_file_of_characters_is_exported_as_transformers_vocabulary(folder: Path, tmp_path: Path) -> None:
    (tmp_path / "new.vocab").write_text("a\n \n|\né\nb\nc\nd\n<blank>\n", encoding="utf-8")
    config, exported = tmp_path / "new.yml", tmp_path / "exported"
    config.write_text(
        "model_config: {folder: model}\ndecoder_config: {vocabulary: new.vocab, blank_index: -1}"
    )
    run(STAPES, "export", config, folder / "model.safetensors", "-o", exported)
    files = {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in exported.glob("*.json")}
    assert list(files["vocab"]) == ["a", "<space>", "|", "é", "b", "c", "d", "<pad>"]
    assert files["tokenizer_config"]["word_delimiter_token"] == "<space>"
    assert files["config"]["pad_token_id"] == 7


def test_transcripts_are_spelled_in_the_vocabularys_own_way(folder: Path, tmp_path: Path) -> None:
    def count_tokens(text: str) -> int:
        (tmp_path / "rows.tsv").write_text(
            f"PATH\tDURATION\tTRANSCRIPT\na.wav\t1\t{text}\n", encoding="utf-8"
        )
        messages = run(STAPES, "plan", folder, "--data", tmp_path / "rows.tsv", "--buckets=0.1x1").stderr
        return int(messages.partition("a bucket of 1x")[2].split()[0])

    (folder / "vocab.json").write_text(json.dumps({"<pad>": 0, "|": 1, "E": 2, "\u0301": 3, "ö": 4, "ch": 5}))
    (folder / "added_tokens.json").write_text(json.dumps({"ll": 6, "<s>": 9}))
    # Either case; an accent apart, or joined; tokens of several letters, added ones too.
    assert [count_tokens(text) for text in ("e E", "éé", "O\u0308", "ch ll")] == [3, 4, 1, 3]
