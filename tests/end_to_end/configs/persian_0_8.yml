# A small DeepSpeech2 in the schema of TensorFlowASR 0.8, with the paths of another machine.
speech_config:
  sample_rate: 8000
  frame_ms: 8
  stride_ms: 8
  num_feature_bins: 32
  feature_type: spectrogram
  preemphasis: 0.97
  normalize_signal: True
  normalize_feature: True
  normalize_per_feature: False

decoder_config:
  vocabulary: /home/user/asr/persian.characters
  blank_at_zero: False
  beam_width: 500
  lm_config: {model_path: /home/user/asr/kenlm.scorer, alpha: 0.9, beta: 3.4}

model_config:
  name: deepspeech2
  conv_type: conv2d
  conv_kernels: [[3, 5], [3, 3], [3, 3]]
  conv_strides: [[2, 2], [1, 2], [1, 2]]
  conv_filters: [4, 4, 8]
  conv_dropout: 0.1
  rnn_nlayers: 1
  rnn_type: lstm
  rnn_units: 16
  rnn_bidirectional: True
  rnn_rowconv: 0
  rnn_dropout: 0.1
  fc_nlayers: 0
  fc_units: 1024

learning_config:
  train_dataset_config:
    use_tf: True
    data_paths: [/home/user/asr/train.tsv]
    tfrecords_dir: null
    shuffle: True
    stage: train
  optimizer_config:
    class_name: adam
    config: {learning_rate: 0.02}
  running_config:
    batch_size: 3
    accumulation_steps: 2
    num_epochs: 20
    outdir: /home/user/asr/out
    log_interval_steps: 400
