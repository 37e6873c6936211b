{% set class_name = "transducer.rnnt>RnnTransducer" %}
{% include "parts/common.yml" %}
{% include "parts/transducer.yml" %}
    encoder_nlayers: 2
    encoder_reduction_positions: [pre, post]
    encoder_reduction_factors: [2, 0]
    encoder_dmodel: 64
    encoder_rnn_units: 64
