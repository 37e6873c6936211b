#include "cli/streaming.h"

#include <math.h>

#include "passes/streaming/streaming.h"
#include "runtime/inference/stream_source.h"

static const double default_chunk_seconds = 0.16;

static const char *const causes[] = {
    [OBSTACLE_SUMMARY] = "it takes a statistic of the whole utterance",
    [OBSTACLE_REVERSAL] = "it reads the utterance backwards from its end",
    [OBSTACLE_ALIGNMENT] =
        "it centres its windows on the utterance's length, which is not known until the end",
    [OBSTACLE_FULL_ATTENTION] = "it attends to every later frame",
    [OBSTACLE_ENDLESS_PAST] =
        "it attends to every earlier frame, so each chunk would cost more than the last",
    [OBSTACLE_UNKNOWN] = "it uses time in a way that the compiler cannot bound",
};

static const char *feature_changes(Arena *arena, const SpeechSpec *speech) {
  const struct {
    bool is_needed;
    const char *change;
  } changes[] = {
      {speech->normalize_signal, "normalize_signal: false"},
      {isfinite(speech->top_db), "top_db: null"},
      {speech->normalize_zscore && speech->zscore_over != ZSCORE_FREQUENCY, "normalize_zscore: false"},
      {speech->normalize_min_max, "normalize_min_max: false"},
  };
  Text text = text_create(arena);
  for (int index = 0; index < COUNT_OF(changes); index++)
    if (changes[index].is_needed)
      text_print(&text, "%s%s", text.length > 0 ? " and " : "", changes[index].change);
  return text.length > 0 ? format_string(arena, "%s in speech_config", text.bytes) : NULL;
}

static const char *alignment_change(const Node *node, EncoderType encoder) {
  if (node->op != OP_CONVOLUTION) return "pool_size: 2 in encoder_subsampling";
  switch (encoder) {
    case ENCODER_DEEPSPEECH2: return "conv_padding: causal";
    case ENCODER_JASPER: return "padding: causal";
    case ENCODER_CONTEXTNET: return "padding: causal in encoder_blocks";
    default: return "causal paddings in encoder_subsampling";
  }
}

// What the config must say for the obstacle to go, or NULL if no key governs it.
static const char *change_for(Arena *arena, const ModelSpec *spec, Obstacle obstacle) {
  bool is_deepspeech2 = spec->encoder.type == ENCODER_DEEPSPEECH2;
  switch (obstacle.kind) {
    case OBSTACLE_SUMMARY:
      if (same_string(obstacle.node->scope, "features")) return feature_changes(arena, &spec->speech);
      return is_deepspeech2 ? "rnn_norm: batch or none" : NULL;
    case OBSTACLE_REVERSAL: return is_deepspeech2 ? "rnn_bidirectional: false" : NULL;
    case OBSTACLE_ALIGNMENT: return alignment_change(obstacle.node, spec->encoder.type);
    case OBSTACLE_FULL_ATTENTION:
    case OBSTACLE_ENDLESS_PAST:
      return obstacle.node->attributes.chunk > 0 ? "an encoder_history_size of 0 or more"
                                                 : "an encoder_chunk_size and an encoder_history_size";
    default: return NULL;
  }
}

// Each cause and change once, at its first layer.
static bool report_obstacles(const StreamTrace *trace, const ModelSpec *spec) {
  Arena *arena = trace->module->arena;
  LIST(const char *) reported = {0};
  for (int index = 0; index < trace->obstacles.count; index++) {
    Obstacle obstacle = trace->obstacles.items[index];
    const char *change = change_for(arena, spec, obstacle), *reason = causes[obstacle.kind];
    if (change != NULL) reason = format_string(arena, "%s; train it with %s", reason, change);
    bool is_new = true;
    for (int earlier = 0; earlier < reported.count; earlier++)
      is_new &= !same_string(reported.items[earlier], reason);
    if (!is_new) continue;
    APPEND(arena, reported, reason);
    report_error(trace->module->diagnostics, obstacle.node->location, "%s cannot stream: %s",
                 obstacle.node->scope, reason);
  }
  return false;
}

static int64_t choose_chunk(const StreamTrace *trace, double seconds, double rate) {
  double period = (double)trace->period;
  if (seconds == 0) return round_up(larger(1, llround(default_chunk_seconds * rate)), trace->period);
  double chunk = fmax(1, round(seconds * rate / period)) * period;
  if (fabs(chunk - seconds * rate) >= 1)
    report_warning(trace->module->diagnostics, NOWHERE,
                   "--chunk %g is rounded to %g s: this model's chunks are multiples of %g s", seconds,
                   chunk / rate, period / rate);
  return (int64_t)chunk;
}

bool add_streaming_entry(Module *module, const ModelSpec *spec, double chunk_seconds, Attachment *layout) {
  StreamTrace *trace = trace_stream(module, "decode", "frames");
  if (trace->obstacles.count > 0) return report_obstacles(trace, spec);
  int64_t chunk = choose_chunk(trace, chunk_seconds, spec->speech.sample_rate);
  StreamTiming timing = add_stream_entry(trace, chunk);
  StreamLayout fields = {STREAM_LAYOUT_VERSION, chunk, timing.sample_lead, timing.frame_lead,
                         timing.look_ahead};
  *layout = (Attachment){STREAM_ATTACHMENT, arena_copy(module->arena, &fields, sizeof fields), sizeof fields};
  return !module->failed;
}
