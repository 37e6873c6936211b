#include "runtime/data/known_headers.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"

enum { PLACE_COUNT = 1024, PATH_BYTES = 256 };

typedef struct {
  char path[PATH_BYTES];
  struct stat status;
  char decoder[offsetof(AudioDecoder, block)];
} KnownHeader;

// A path has one place, which the latest takes. A whole file's first visit leaves only its hash, so that a
// corpus with a file for each row does not push everything else out of the cache.
struct KnownHeaders {
  uint64_t hashes[PLACE_COUNT];
  KnownHeader places[PLACE_COUNT];
};

KnownHeaders *create_known_headers(void) {
  KnownHeaders *headers = calloc(1, sizeof *headers);
  if (headers == NULL) exit_out_of_memory(sizeof *headers);
  return headers;
}

static KnownHeader *place_of(AudioSource source, bool visits) {
  if (source.path == NULL || source.opener == NULL || source.opener->headers == NULL) return NULL;
  size_t length = strlen(source.path);
  if (length == 0 || length >= PATH_BYTES) return NULL;
  KnownHeaders *headers = source.opener->headers;
  uint64_t hash = hash_bytes(source.path, length), *known = &headers->hashes[hash % PLACE_COUNT];
  bool is_wanted = *known == hash || source.segment.start > 0 || source.segment.end > 0;
  if (visits) *known = hash;
  return is_wanted ? &headers->places[hash % PLACE_COUNT] : NULL;
}

void note_header(AudioSource source, const AudioDecoder *decoder) {
  KnownHeader *place = place_of(source, true);
  if (place == NULL) return;
  memcpy(place->path, source.path, strlen(source.path) + 1);
  place->status = source.opener->status;
  memcpy(place->decoder, decoder, sizeof place->decoder);
}

bool recall_header(AudioSource source, AudioDecoder *decoder) {
  const KnownHeader *place = place_of(source, false);
  if (place == NULL || strcmp(place->path, source.path) != 0) return false;
  source.opener->status = place->status;
  memcpy(decoder, place->decoder, sizeof place->decoder);
  return true;
}
