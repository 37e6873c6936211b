{% set class_name = "tensorflow_asr.models.transducer.rnnt>RnnTransducer" %}
{% include "common.yml" %}
    encoder_nlayers: 2
    encoder_reduction_positions: [pre, post]
    encoder_reduction_factors: [2, 0]
    encoder_dmodel: 5
    encoder_rnn_units: 4
    encoder_layer_norm: true
    prediction_embed_dim: 3
    prediction_num_rnns: 1
    prediction_layer_norm: true
    prediction_rnn_units: 4
    prediction_projection_units: 0
    joint_dim: 6
