// The values of config.json's model_type. A new family is a row here, and a file with its keys.
#include "frontend/huggingface/folder.h"
#include "frontend/huggingface/wav2vec2.h"
#include "frontend/huggingface/whisper.h"

const FolderFamily folder_families[] = {
    {"wav2vec2", read_wav2vec2},
    {"whisper", read_whisper},
    {0},
};
