#include "runtime/decoding/batch_search.h"

#include "runtime/search/calls.h"

struct BatchSearch {
  Recognizer *recognizer;
  Search *search;
  Arena *arena;  // Of the row in hand.
  LIST(int32_t) labels;
};

static StapesStatus take_tokens(void *context, const SearchToken *tokens, int count, StapesError *error) {
  (void)error;
  BatchSearch *self = context;
  for (int index = 0; index < count; index++) APPEND(self->arena, self->labels, tokens[index].label);
  return STAPES_OK;
}

BatchSearch *open_batch_search(Recognizer *recognizer, Arena *arena, SearchOptions options) {
  BatchSearch *self = NEW(arena, BatchSearch);
  self->recognizer = recognizer;
  Call decode = begin_call(recognizer->image, recognizer->program, "decode", 0);
  options.frame_width = port_size(&decode, "frames", 2);
  StapesError error;
  if (search_open(recognizer->image, recognizer->program, options, (TokenSink){take_tokens, self},
                  &self->search, &error) == STAPES_OK)
    return self;
  report_error(recognizer->diagnostics, NOWHERE, "%s", error.message);
  return NULL;
}

void close_batch_search(BatchSearch *search) {
  if (search != NULL) search_close(search->search);
}

bool read_batch_frames(Recognizer *recognizer, Arena *arena, const StapesEntry *entry, int row_count,
                       BatchFrames *batch) {
  const int64_t *sizes = stapes_find_tensor(recognizer->image, entry, "frames")->sizes;
  int64_t row_size = sizes[1] * sizes[2];
  *batch = (BatchFrames){NEW_ARRAY(arena, float, sizes[0] * row_size), NEW_ARRAY(arena, int32_t, sizes[0]),
                         row_size, row_count};
  return recognizer_read_output(recognizer, entry, "frames", batch->frames, sizes[0] * row_size) &&
         recognizer_read_output(recognizer, entry, "frame_counts", batch->counts, sizes[0]);
}

const Labels *search_batch(BatchSearch *search, Arena *arena, BatchFrames batch) {
  Recognizer *recognizer = search->recognizer;
  Labels *found = NEW_ARRAY(arena, Labels, batch.row_count);
  for (int row = 0; row < batch.row_count; row++) {
    *search = (BatchSearch){recognizer, search->search, .arena = arena};
    search_reset(search->search);
    StapesError error;
    if (search_push(search->search, batch.frames + row * batch.row_size, 0, batch.counts[row], &error) !=
            STAPES_OK ||
        search_finish(search->search, &error) != STAPES_OK) {
      report_error(recognizer->diagnostics, NOWHERE, "%s", error.message);
      return NULL;
    }
    found[row] = (Labels){search->labels.items, search->labels.count};
  }
  return found;
}
