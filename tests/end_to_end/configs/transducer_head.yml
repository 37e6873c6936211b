    prediction_embed_dim: 8
    prediction_num_rnns: 1
    prediction_rnn_units: 16
    joint_dim: 24
