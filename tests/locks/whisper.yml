model_config: {folder: parts/whisper}
learning_config: {batch_size: 4}
