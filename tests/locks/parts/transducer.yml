    prediction_embed_dim: 32
    prediction_rnn_units: 64
    joint_dim: 64
