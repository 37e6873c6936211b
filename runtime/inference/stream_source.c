#include "runtime/inference/stream_source.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/core/status.h"

typedef struct {
  FrameSource base;
  StapesProgram *program;
  FrameSink sink;
  StreamLayout layout;
  const StapesEntry *entry;
  const StapesTensor *samples_input, *index_input, *count_input, *frames_output, *count_output;
  int64_t rows, frame_width;  // Of the frames from each chunk.
  float *samples, *frames;
  int64_t chunk_index;
  int64_t
      filled;  // From the chunk's start to the last sample so far. The lead counts, and may exceed a chunk.
} StreamSource;

// All zeros if there is none of this version.
static StreamLayout layout_of(const StapesHeader *image) {
  StreamLayout layout = {0};
  size_t length = 0;
  const char *bytes = stapes_find_attachment(image, STREAM_ATTACHMENT, &length);
  if (bytes != NULL && length == sizeof layout) memcpy(&layout, bytes, sizeof layout);
  return layout.version == STREAM_LAYOUT_VERSION ? layout : (StreamLayout){0};
}

bool has_stream_source(const StapesHeader *image) { return layout_of(image).chunk_samples > 0; }
int64_t stream_chunk_samples(const StapesHeader *image) { return layout_of(image).chunk_samples; }
int64_t stream_look_ahead_samples(const StapesHeader *image) { return layout_of(image).look_ahead_samples; }

// The entry's index is an i32. After 2^31 chunks it goes round its upper half, so that it never starts
// afresh.
static int32_t entry_index(int64_t index) {
  const int64_t half = INT64_C(1) << 30;
  return (int32_t)(index < half ? index : half + index % half);
}

// `sample_count` runs from the chunk's start to the end of what is known of the recording.
static StapesStatus run_chunk(StreamSource *source, int64_t sample_count, bool *has_more,
                              StapesError *error) {
  StapesProgram *program = source->program;
  int64_t width = source->frame_width;
  int32_t index = entry_index(source->chunk_index), count = (int32_t)sample_count, frame_count = 0;
  RETURN_IF_FAILED(stapes_write(program, source->samples_input, source->samples,
                                sizeof(float) * (size_t)source->layout.chunk_samples, error));
  RETURN_IF_FAILED(stapes_write(program, source->index_input, &index, sizeof index, error));
  RETURN_IF_FAILED(stapes_write(program, source->count_input, &count, sizeof count, error));
  RETURN_IF_FAILED(stapes_run(program, source->entry, error));
  RETURN_IF_FAILED(stapes_read(program, source->count_output, &frame_count, sizeof frame_count, error));
  RETURN_IF_FAILED(stapes_read(program, source->frames_output, source->frames,
                               sizeof(float) * (size_t)(source->rows * width), error));
  int64_t first = source->chunk_index * source->rows - source->layout.frame_lead;
  source->chunk_index++;
  source->filled -= source->layout.chunk_samples;
  *has_more = frame_count > source->rows;
  int64_t begin = first < 0 ? -first : 0, end = *has_more ? source->rows : frame_count;
  if (begin >= end) return STAPES_OK;
  FrameSpan span = {source->frames + begin * width, first + begin, end - begin, .ending = SPAN_GOES_ON};
  return source->sink.take(source->sink.context, &span, 1, error);
}

static StapesStatus push(FrameSource *base, const float *samples, int64_t count, StapesError *error) {
  StreamSource *source = (StreamSource *)base;
  int64_t chunk = source->layout.chunk_samples;
  for (;;) {
    bool has_more = false;
    while (source->filled >= chunk) RETURN_IF_FAILED(run_chunk(source, chunk, &has_more, error));
    if (count <= 0) return STAPES_OK;
    int64_t taken = count < chunk - source->filled ? count : chunk - source->filled;
    memcpy(source->samples + source->filled, samples, sizeof(float) * (size_t)taken);
    source->filled += taken;
    samples += taken;
    count -= taken;
  }
}

static void reset(FrameSource *base) {
  StreamSource *source = (StreamSource *)base;
  source->chunk_index = 0;
  source->filled = source->layout.sample_lead;
}

static StapesStatus finish(FrameSource *base, StapesError *error) {
  StreamSource *source = (StreamSource *)base;
  StapesStatus status = STAPES_OK;
  for (bool has_more = true; has_more && status == STAPES_OK;)
    status = run_chunk(source, source->filled, &has_more, error);
  reset(base);
  return status;
}

static void close_source(FrameSource *base) {
  StreamSource *source = (StreamSource *)base;
  free(source->samples);
  free(source->frames);
  free(source);
}

static const FrameSourceMethods methods = {push, finish, reset, close_source};

static bool find_ports(const StapesHeader *image, StreamSource *source) {
  const StapesEntry *entry = source->entry = stapes_find_entry(image, "stream", 0);
  if (entry == NULL) return false;
  source->samples_input = stapes_find_tensor(image, entry, "samples");
  source->index_input = stapes_find_tensor(image, entry, "chunk_index");
  source->count_input = stapes_find_tensor(image, entry, "sample_count");
  source->frames_output = stapes_find_tensor(image, entry, "frames");
  source->count_output = stapes_find_tensor(image, entry, "frame_count");
  if (source->samples_input == NULL || source->index_input == NULL || source->count_input == NULL ||
      source->frames_output == NULL || source->count_output == NULL)
    return false;
  source->base.most_frames = source->rows = source->frames_output->sizes[0];
  source->frame_width = source->frames_output->sizes[1];
  return true;
}

StapesStatus open_stream_source(const StapesHeader *image, StapesProgram *program, FrameTiming timing,
                                FrameSink sink, FrameSource **source, StapesError *error) {
  StreamSource found = {
      .base.methods = &methods, .program = program, .sink = sink, .layout = layout_of(image)};
  if (found.layout.chunk_samples <= 0)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the program was not compiled with --streaming");
  if (!find_ports(image, &found) || found.rows * timing.frame_samples != found.layout.chunk_samples ||
      found.layout.sample_lead < 0)
    return stapes_fail(error, STAPES_INVALID_PROGRAM,
                       "the program's entry point `stream` is missing or damaged");
  RETURN_IF_FAILED(stapes_prepare(program, found.entry, error));
  StreamSource *stream = malloc(sizeof *stream);
  if (stream == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "no memory for a stream");
  *stream = found;
  stream->samples = calloc((size_t)found.layout.chunk_samples, sizeof(float));
  stream->frames = calloc((size_t)(found.rows * found.frame_width), sizeof(float));
  if (stream->samples == NULL || stream->frames == NULL) {
    close_source(&stream->base);
    return stapes_fail(error, STAPES_OUT_OF_MEMORY, "no memory for a stream's chunk");
  }
  reset(&stream->base);
  *source = &stream->base;
  return STAPES_OK;
}
