# Fine-tunes whisper-tiny's decoder on AN4, in a few minutes on a CPU. docs/whisper.md has the commands.
model_config:
  folder: {{ model | default("whisper-tiny") }}
  generation_config: {language: en}
  # Whisper writes a space in front of its first word, so labels that have one leave it less to learn.
  tokenizer_config: {add_prefix_space: true}

data_config:
  train_dataset_config: {shuffle: true}

learning_config:
  freeze: [model.encoder]
  optimizer_config:
    class_name: AdamW
    config:
      learning_rate:
        class_name: LinearSchedule
        config: {peak_learning_rate: 5.0e-5, warmup_steps: 10, total_steps: 215}
      global_clipnorm: 1
  batch_size: 4
  num_epochs: 1
