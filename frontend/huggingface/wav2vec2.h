// The keys of a wav2vec 2.0 folder.
#pragma once

#include "frontend/huggingface/folder.h"

void read_wav2vec2(Folder *folder, Spec *spec);

// The folder's vocabulary, or the one that decoder_config puts in its place. Settles the model's outputs and
// blank.
void read_ctc_vocabulary(Folder *folder, Spec *spec);
