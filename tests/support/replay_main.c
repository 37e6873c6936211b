// replay FILE...: runs recordings on the GPU, and ends with the line "N passed, N failed".
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "runtime/core/status.h"
#include "tests/support/memory_run.h"
#include "tests/support/recording.h"

typedef struct {
  int64_t bucket;
  const StapesHeader *image;
  const char *tensors, *end;
} Recording;

static double element_at(const StapesTensor *place, const char *words, int64_t at) {
  Word word;
  memcpy(&word, words + sizeof word * (size_t)at, sizeof word);
  return place->element == STAPES_F32 ? (double)word.real : word.integer;
}

// Writes the inputs to `memory`, or compares the results there.
static StapesStatus visit_tensors(const Recording *recording, char *memory, bool has_run,
                                  StapesError *error) {
  for (const char *next = recording->tensors; next < recording->end;) {
    RecordedTensor tensor;
    memcpy(&tensor, next, sizeof tensor);
    const StapesTensor *place = &STAPES_TABLE(recording->image, StapesTensor, tensors)[tensor.place];
    int64_t count = stapes_element_count(place);
    const char *words = next + sizeof tensor, *is_real = words + 4 * count;
    next = is_real + count;
    if (!has_run && !tensor.is_expected) memcpy(memory + place->offset, words, 4 * (size_t)count);
    for (int64_t at = 0; has_run && tensor.is_expected && at < count; at++) {
      double got = element_at(place, memory + place->offset, at), wanted = element_at(place, words, at);
      if (is_real[at] && got != wanted && !(fabs(got - wanted) <= tensor.allowed_error))
        return stapes_fail(error, STAPES_DEVICE_FAILED, "element %ld of %s is %.9g, not %.9g (within %.3g)",
                           (long)at, stapes_name(recording->image, place->name), got, wanted,
                           tensor.allowed_error);
    }
  }
  return STAPES_OK;
}

// Starting a GPU's context takes longer than any of these runs, so the first program stays loaded to hold it.
static StapesStatus hold_context(Arena *arena, const StapesHeader *image, StapesProgram **held,
                                 StapesError *error) {
  if (*held != NULL) return STAPES_OK;
  return stapes_load(arena_copy(arena, image, (size_t)image->image_bytes), NULL, (StapesOptions){0}, held,
                     error);
}

static StapesStatus read_recording(Arena *arena, const char *path, Recording *recording, StapesError *error) {
  size_t length = 0;
  const char *bytes = read_file(arena, path, &length);
  const StapesHeader *image = bytes != NULL ? (const StapesHeader *)(bytes + sizeof(int64_t)) : NULL;
  if (image == NULL || length < sizeof(int64_t) + sizeof *image ||
      (size_t)image->image_bytes >= length - sizeof(int64_t))
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "it is missing, or is not a recording");
  *recording =
      (Recording){*(const int64_t *)bytes, image, (const char *)image + image->image_bytes, bytes + length};
  return stapes_check_image(image, error);
}

static StapesStatus replay(Arena *arena, const Recording *recording, StapesError *error) {
  const StapesHeader *image = recording->image;
  Word *memory = NEW_ARRAY(arena, Word, image->arena_bytes / 4);
  spoil_working_memory(image, memory, 0);
  RETURN_IF_FAILED(visit_tensors(recording, (char *)memory, false, error));
  RETURN_IF_FAILED(run_over_memory(image, NULL, stapes_find_entry(image, "main", recording->bucket), 1,
                                   (char *)memory, error));
  return visit_tensors(recording, (char *)memory, true, error);
}

int main(int argument_count, char **arguments) {
  Arena *lasting = arena_create();
  StapesProgram *held = NULL;
  int failed = 0;
  for (int index = 1; index < argument_count; index++) {
    Arena *arena = arena_create();
    Recording recording = {0};
    StapesError error;
    if (read_recording(arena, arguments[index], &recording, &error) != STAPES_OK || recording.image == NULL ||
        hold_context(lasting, recording.image, &held, &error) != STAPES_OK ||
        replay(arena, &recording, &error) != STAPES_OK) {
      printf("FAIL  %s: %s\n", arguments[index], error.message);
      failed++;
      // A fault spoils the context for all that use it.
      stapes_unload(held);
      held = NULL;
    }
    arena_destroy(arena);
  }
  stapes_unload(held);
  arena_destroy(lasting);
  printf("%d passed, %d failed\n", argument_count - 1 - failed, failed);
  return failed != 0;
}
