# The least model that has weights, statistics and randomness. format-1.safetensors is a checkpoint of it.
decoder_config: {type: characters, vocabulary: tiny.vocab}
learning_config:
  optimizer_config: {class_name: Adam, config: {learning_rate: 0.01, global_clipnorm: 5}}
  batch_size: 2
  callbacks:
    - class_name: ModelCheckpoint
      config: {filepath: "{{ modeldir }}/epochs/{epoch}.safetensors", keep_checkpoints: 2}
    - class_name: EarlyStopping
      config: {patience: 1000000, restore_best_weights: true}
    - class_name: AverageCheckpoints
      config: {count: 2}
    - class_name: TensorBoard
      config: {log_dir: "{{ modeldir }}/board"}
model_config:
  class_name: tensorflow_asr.models.ctc.deepspeech2>DeepSpeech2
  config:
    speech_config: {sample_rate: 8000, frame_ms: 8, nfft: 64, num_feature_bins: 4, upper_edge_hertz: 4000}
    conv_kernels: [[2, 2]]
    conv_strides: [[1, 2]]
    conv_filters: [2]
    rnn_nlayers: 1
    rnn_units: 2
    rnn_bidirectional: false
    rnn_dropout: 0.1
