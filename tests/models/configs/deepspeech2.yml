{% set class_name = "tensorflow_asr.models.ctc.deepspeech2>DeepSpeech2" %}
{% include "common.yml" %}
    conv_kernels: [[4, 3]]
    conv_strides: [[2, 2]]
    conv_filters: [2]
    rnn_nlayers: 1
    rnn_units: 4
    rnn_dropout: 0.0
    fc_nlayers: 1
    fc_units: 7
    fc_dropout: 0.0
