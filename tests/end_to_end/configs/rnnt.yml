{% set class_name = "transducer.rnnt>RnnTransducer" %}
{% include "common.yml" %}
{% include "transducer_head.yml" %}
    encoder_nlayers: 1
    encoder_reduction_positions: [post]
    encoder_reduction_factors: [2]
    encoder_dmodel: 24
    encoder_rnn_units: 40
