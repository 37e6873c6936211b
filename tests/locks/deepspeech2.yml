{% set class_name = "ctc.deepspeech2>DeepSpeech2" %}
{% include "parts/common.yml" %}
    conv_kernels: [[5, 5]]
    conv_strides: [[2, 2]]
    conv_filters: [16]
    rnn_nlayers: 2
    rnn_units: 32
    fc_nlayers: 1
    fc_units: 64
