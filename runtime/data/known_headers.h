// The headers of files that one thread has lately measured, since the segments of a recording all ask for the
// same.
#pragma once

#include "runtime/data/audio_decoder.h"

KnownHeaders *create_known_headers(void);  // The caller frees it.

// Of a decoder that has just been opened, through `source.opener`.
void note_header(AudioSource source, const AudioDecoder *decoder);

// Gives such a decoder, but with no file to read or close, and gives the opener that file's status.
bool recall_header(AudioSource source, AudioDecoder *decoder);
