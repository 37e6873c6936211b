"""One description of a fine-tuning run, for transformers' script as it is and for stapes as a config."""

from pathlib import Path
from typing import Any

WITHOUT_RANDOMNESS = dict.fromkeys(
    (
        "feat_proj_dropout",
        "hidden_dropout",
        "attention_dropout",
        "activation_dropout",
        "final_dropout",
        "layerdrop",
        "mask_time_prob",
    ),
    0.0,
)


def as_config(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    schedule = {key: settings[key] for key in ("warmup_steps", "total_steps")}
    optimizer = {
        "learning_rate": {
            "class_name": "LinearSchedule",
            "config": {"peak_learning_rate": settings["learning_rate"], **schedule},
        },
        "weight_decay": settings["weight_decay"],
        "global_clipnorm": settings["clip"],
    }
    learning: dict[str, Any] = {key: settings[key] for key in ("freeze", "trainable") if key in settings}
    if "lora" in settings:
        learning["lora"] = {key: settings["lora"][key] for key in ("layers", "rank", "alpha")}
    return {
        "model_config": {"folder": str(folder), "config": settings["config"]},
        "learning_config": {**learning, "optimizer_config": {"class_name": "AdamW", "config": optimizer}},
    }
