// Remembers the lengths of audio that has passed the check, so that a run that resumes decodes none again.
//
// The file is a log of records that each carry a checksum. Losing it, or any part of it, costs only time.
#pragma once

#include <stdint.h>

#include "runtime/data/manifest.h"

#define CHECKED_AUDIO_NAME "checked-audio"

typedef struct CheckedAudio CheckedAudio;

CheckedAudio *open_checked_audio(Arena *arena, const char *path, int sample_rate);

// Never 0. It changes with the file's size, time or permissions, the segment, the rate, and the libraries at
// hand.
uint64_t stamp_audio(const CheckedAudio *checked, const ManifestRow *row, const struct stat *status);

// The samples that the row's audio had, if that is as it was; or 0. Any thread may call these two.
int64_t recall_audio(const CheckedAudio *checked, const ManifestRow *row);

// Adds those whose stamp is not 0. No file is begun for less than an hour of audio, which takes seconds.
void remember_audio(CheckedAudio *checked, const uint64_t *stamps, const int64_t *sample_counts, int count,
                    Diagnostics *diagnostics);
