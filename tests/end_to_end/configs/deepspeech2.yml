{% set class_name = "ctc.deepspeech2>DeepSpeech2" %}
{% include "common.yml" %}
    conv_kernels: [[4, 3]]
    conv_strides: [[2, 2]]
    conv_filters: [8]
    rnn_nlayers: 1
    rnn_units: 24
    rnn_dropout: {{ dropout | default(0) }}
    fc_nlayers: 1
    fc_units: 24
    fc_dropout: {{ dropout | default(0) }}
