model_config: {folder: parts/wav2vec2}
learning_config: {batch_size: 4}
