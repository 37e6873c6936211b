// A file that may be compressed with gzip or zlib: read once from start to end, and after that anywhere.
//
// Inflating can start at any deflate block, given the 32 KiB that came before it. The first reading notes
// such a place every half megabyte. Those windows come to 6% of the data, so they go to a nameless file in
// $TMPDIR or /var/tmp, and memory holds only offsets.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct PackedFile PackedFile;
typedef struct PackedReader PackedReader;

// NULL with the cause in errno. The reader's file lives in `arena`, and only has places if it `notes_places`.
PackedReader *packed_open(Arena *arena, const char *path, bool is_compressed, bool notes_places);
void packed_close(PackedReader *reader);

// Returns how many bytes there were. Fewer than `length` is the end of the file, or of its sound part.
size_t packed_read(PackedReader *reader, void *bytes, size_t length);

// Why the reading stopped short of a proper end, as in "is cut off"; or NULL.
const char *packed_problem(const PackedReader *reader);

// Whether that problem is the machine's and not the file's.
bool packed_lacks_room(const PackedReader *reader);

const PackedFile *packed_file(const PackedReader *reader);

// Reads again what the first reading passed. Any thread may call it. Fails with the cause in errno, which is
// 0 if the file has changed.
bool packed_read_at(const PackedFile *file, int64_t offset, void *bytes, size_t length);
