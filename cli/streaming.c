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

// What the config must say for an obstacle to go, and the key that it starts with. Zeros if no key governs
// it.
typedef struct {
  const char *key, *advice;
} Change;

static Change feature_changes(Arena *arena, const SpeechSpec *speech) {
  const struct {
    bool is_needed;
    const char *key, *value;
  } changes[] = {
      {speech->normalize_signal, "normalize_signal", "false"},
      {isfinite(speech->top_db), "top_db", "null"},
      {speech->normalize_zscore && speech->zscore_over != ZSCORE_FREQUENCY, "normalize_zscore", "false"},
      {speech->normalize_min_max, "normalize_min_max", "false"},
  };
  const char *first = NULL;
  Text text = text_create(arena);
  for (int index = 0; index < COUNT_OF(changes); index++) {
    if (!changes[index].is_needed) continue;
    text_print(&text, "%s%s: %s", first != NULL ? " and " : "", changes[index].key, changes[index].value);
    if (first == NULL) first = changes[index].key;
  }
  return first != NULL ? (Change){first, format_string(arena, "%s in speech_config", text.bytes)}
                       : (Change){0};
}

static Change alignment_change(const Node *node, EncoderType encoder) {
  if (node->op != OP_CONVOLUTION)
    return (Change){"encoder_subsampling", "pool_size: 2 in encoder_subsampling"};
  switch (encoder) {
    case ENCODER_DEEPSPEECH2: return (Change){"conv_padding", "conv_padding: causal"};
    case ENCODER_JASPER: return (Change){"padding", "padding: causal"};
    case ENCODER_CONTEXTNET: return (Change){"encoder_blocks", "padding: causal in encoder_blocks"};
    default: return (Change){"encoder_subsampling", "causal paddings in encoder_subsampling"};
  }
}

static Change change_for(Arena *arena, const ModelSpec *spec, Obstacle obstacle) {
  bool is_deepspeech2 = spec->encoder.type == ENCODER_DEEPSPEECH2;
  switch (obstacle.kind) {
    case OBSTACLE_SUMMARY:
      if (same_string(obstacle.node->scope, "features")) return feature_changes(arena, &spec->speech);
      return is_deepspeech2 ? (Change){"rnn_norm", "rnn_norm: batch or none"} : (Change){0};
    case OBSTACLE_REVERSAL:
      return is_deepspeech2 ? (Change){"rnn_bidirectional", "rnn_bidirectional: false"} : (Change){0};
    case OBSTACLE_ALIGNMENT: return alignment_change(obstacle.node, spec->encoder.type);
    case OBSTACLE_FULL_ATTENTION:
    case OBSTACLE_ENDLESS_PAST:
      return obstacle.node->attributes.chunk > 0
                 ? (Change){"encoder_history_size", "an encoder_history_size of 0 or more"}
                 : (Change){"encoder_chunk_size", "an encoder_chunk_size and an encoder_history_size"};
    default: return (Change){0};
  }
}

// The key's line or, if the config leaves it to its default, that of its block.
static Location location_of(const ModelSpec *spec, const char *key, Location block) {
  for (int index = 0; key != NULL && index < spec->written_keys.count; index++)
    if (same_string(spec->written_keys.items[index].key, key))
      return spec->written_keys.items[index].location;
  return block;
}

// Each cause and change once, at its first layer.
static bool report_obstacles(const StreamTrace *trace, const ModelSpec *spec) {
  Arena *arena = trace->module->arena;
  LIST(const char *) reported = {0};
  for (int index = 0; index < trace->obstacles.count; index++) {
    Obstacle obstacle = trace->obstacles.items[index];
    Change change = change_for(arena, spec, obstacle);
    const char *reason = causes[obstacle.kind];
    if (change.key != NULL) reason = format_string(arena, "%s; train it with %s", reason, change.advice);
    bool is_new = true;
    for (int earlier = 0; earlier < reported.count; earlier++)
      is_new &= !same_string(reported.items[earlier], reason);
    if (!is_new) continue;
    APPEND(arena, reported, reason);
    report_error(trace->module->diagnostics, location_of(spec, change.key, obstacle.node->location),
                 "%s cannot stream: %s", obstacle.node->scope, reason);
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
  if (spec->encoder.type == ENCODER_WAV2VEC2)
    return report_error(
        module->diagnostics, spec->location,
        "--streaming: wav2vec2 cannot stream, since each frame attends to the whole utterance");
  if (spec->head == HEAD_ATTENTION)
    return report_error(
        module->diagnostics, spec->location,
        "--streaming: an attention decoder cannot stream, since each token attends to the whole utterance");
  StreamTrace *trace = trace_stream(module, "decode", "frames");
  if (trace->obstacles.count > 0) return report_obstacles(trace, spec);
  int64_t chunk = choose_chunk(trace, chunk_seconds, spec->speech.sample_rate);
  StreamTiming timing = add_stream_entry(trace, chunk);
  StreamLayout fields = {STREAM_LAYOUT_VERSION, chunk, timing.sample_lead, timing.frame_lead,
                         timing.look_ahead};
  *layout = (Attachment){STREAM_ATTACHMENT, arena_copy(module->arena, &fields, sizeof fields), sizeof fields};
  return !module->failed;
}
