#include "runtime/search/decoder_steps.h"

#include <inttypes.h>
#include <string.h>

static StapesStatus open_step(DecoderSteps *steps, DecoderStep *step, const char *name, Blocks *blocks,
                              StapesError *error) {
  Call *call = &step->call;
  *call = begin_call(steps->attend.image, steps->attend.program, name, 0);
  step->rows = (int)port_size(call, "tokens", 0);
  step->span = (int)port_size(call, "places", 1);
  step->tokens = add_port(call, blocks, "tokens");
  step->positions = add_port(call, blocks, "positions");
  step->places = add_port(call, blocks, "places");
  step->log_probabilities = add_port(call, blocks, "log_probabilities");
  bind_port(call, "frame_count", &steps->frame_count);
  return prepare_call(call, error);
}

StapesStatus open_decoder_steps(DecoderSteps *steps, const StapesHeader *image, StapesProgram *program,
                                Blocks *blocks, StapesError *error) {
  const GeneratorSettings *settings = find_generator_settings(image);
  if (settings == NULL)
    return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program has no attention decoder");
  steps->settings = *settings;
  steps->lay_out = begin_call(image, program, "lay_out_weights", 0);
  steps->has_laid_out = steps->lay_out.entry == NULL;
  if (!steps->has_laid_out) RETURN_IF_FAILED(prepare_call(&steps->lay_out, error));
  steps->attend = begin_call(image, program, "attend", 0);
  steps->frames = add_port(&steps->attend, blocks, "frames");
  bind_port(&steps->attend, "frame_count", &steps->frame_count);
  RETURN_IF_FAILED(prepare_call(&steps->attend, error));
  static const char *const names[] = {"short_step", "step", "short_beam_step", "beam_step"};
  for (int index = 0; index < 4; index++)
    RETURN_IF_FAILED(open_step(steps, &steps->entries[index / 2][index % 2], names[index], blocks, error));
  steps->sizes =
      (GeneratorSizes){port_size(&steps->attend, "frames", 0), port_size(&steps->attend, "frames", 1),
                       (int32_t)port_size(&steps->entries[0][0].call, "log_probabilities", 1)};
  steps->prefix = TAKE(blocks, int32_t, settings->positions);
  steps->prefix_places = TAKE(blocks, int32_t, settings->positions);
  steps->prediction = TAKE(blocks, float, steps->sizes.vocabulary_size);
  for (int position = 0; !blocks->ran_out && position < settings->positions; position++)
    steps->prefix_places[position] = place_in_lane(steps, 0, position);
  return STAPES_OK;
}

StapesStatus attend_to_frames(DecoderSteps *steps, const float *frames, int64_t count, StapesError *error) {
  steps->frame_count = steps->prefix_count = 0;
  if (count < 1 || count > steps->sizes.frames)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "the decoder attends to between 1 and %" PRId64 " frames, not %" PRId64,
                       steps->sizes.frames, count);
  if (!steps->has_laid_out) RETURN_IF_FAILED(run_call(&steps->lay_out, error));
  steps->has_laid_out = true;
  memcpy(steps->frames, frames, sizeof(float) * (size_t)(count * steps->sizes.frame_width));
  steps->frame_count = (int32_t)count;
  StapesStatus status = run_call(&steps->attend, error);
  if (status != STAPES_OK) steps->frame_count = 0;
  return status;
}

void add_step_row(DecoderStep *step, int32_t token, int position, const int32_t *places) {
  int row = step->used_rows++;
  int32_t *own = step->places + (int64_t)row * step->span;
  step->tokens[row] = token;
  step->positions[row] = position;
  for (int index = 0; index < step->span; index++) own[index] = index <= position ? places[index] : -1;
}

StapesStatus run_step(DecoderStep *step, StapesError *error) {
  while (step->used_rows < step->rows) add_step_row(step, -1, -1, NULL);
  step->used_rows = 0;
  return run_call(&step->call, error);
}

static StapesStatus check_prefix(const DecoderSteps *steps, const int32_t *prefix, int count,
                                 StapesError *error) {
  if (steps->frame_count == 0)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the decoder has no frames to attend to");
  if (count < 1 || count > steps->settings.positions)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "a prompt has between 1 and %" PRId32 " tokens, not %d", steps->settings.positions,
                       count);
  for (int index = 0; index < count; index++)
    if (prefix[index] != steps->settings.start_token &&
        (prefix[index] < 0 || prefix[index] >= steps->sizes.vocabulary_size))
      return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                         "the prompt's token %" PRId32 " is not among the model's %" PRId32, prefix[index],
                         steps->sizes.vocabulary_size);
  return STAPES_OK;
}

StapesStatus read_prefix(DecoderSteps *steps, const int32_t *prefix, int count, StapesError *error) {
  RETURN_IF_FAILED(check_prefix(steps, prefix, count, error));
  int known = 0;
  while (known < count && known < steps->prefix_count && prefix[known] == steps->prefix[known]) known++;
  if (known == count && count == steps->prefix_count) return STAPES_OK;
  steps->prefix_count = 0;
  size_t width = (size_t)steps->sizes.vocabulary_size;
  for (int next = known < count ? known : count - 1; next < count;) {
    DecoderStep *step = step_for(steps, count - next, count);
    for (; next < count && step->used_rows < step->rows; next++)
      add_step_row(step, prefix[next], next, steps->prefix_places);
    const float *last = step->log_probabilities + (size_t)(step->used_rows - 1) * width;
    RETURN_IF_FAILED(run_step(step, error));
    if (next == count) memcpy(steps->prediction, last, sizeof(float) * width);
  }
  memmove(steps->prefix, prefix, sizeof(int32_t) * (size_t)count);
  steps->prefix_count = count;
  return STAPES_OK;
}
