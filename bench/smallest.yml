# As small as a model gets, so that what is timed is the data.
decoder_config: {type: characters, vocabulary: null}
model_config:
  class_name: tensorflow_asr.models.ctc.deepspeech2>DeepSpeech2
  config:
    speech_config: {frame_ms: 1, stride_ms: 10, nfft: 16, num_feature_bins: 4}
    conv_kernels: [[1, 1]]
    conv_strides: [[1, 1]]
    conv_filters: [1]
    rnn_nlayers: 1
    rnn_units: 4
    rnn_bidirectional: false
    fc_nlayers: 0
learning_config:
  optimizer_config: {class_name: Adam, config: {learning_rate: 0.001}}
  batch_size: 2
