// The features and augmentations of versions 0 and 1, after librosa: centred frames, decibels, a z-score.
#include <math.h>

#include "frontend/older/parts.h"

// A length in samples was rounded down, where today's is rounded to the nearest.
static double cut_to_whole_samples(Draft *speech, const char *key, double usual, double rate) {
  double exact = rate * (draft_number(speech, key, usual) / 1000), samples = floor(exact);
  if (samples != exact) {
    Setting written = draft_take(speech, key);
    draft_put(speech, key,
              with_text(written, format_string(speech->reader->arena, "%.17g", samples * 1000 / rate)));
  }
  return samples;
}

static void translate_frames(Draft *speech, bool is_early) {
  double rate = fmax(1, draft_number(speech, "sample_rate", 16000));
  double frame_length = cut_to_whole_samples(speech, "frame_ms", 25, rate);
  cut_to_whole_samples(speech, "stride_ms", 10, rate);
  draft_fill(speech, "{nfft: %.0f, upper_edge_hertz: %.17g}", exp2(ceil(log2(fmax(2, frame_length)))),
             rate / 2);
  if (!is_early || draft_has(speech, "center"))
    draft_fill(speech, "{center: true, use_librosa_like_stft: true, pad_end: false}");
}

static void translate_zscore(Draft *speech) {
  bool per_feature = draft_take_flag(speech, "normalize_per_feature", false);
  Setting per_frame_key = draft_peek(speech, "normalize_per_frame");
  bool per_frame = draft_take_flag(speech, "normalize_per_frame", false);
  if (per_feature && per_frame)
    setting_error(per_frame_key, "cannot be true together with normalize_per_feature");
  bool normalizes = draft_take_flag(speech, "normalize_feature", true);
  if (normalizes || per_feature || per_frame)
    draft_fill(speech, "{zscore_over: %s}", per_feature ? "time" : per_frame ? "frequency" : "utterance");
  draft_fill(speech, "{normalize_zscore: %d}", normalizes);
}

void translate_speech(Draft *speech, bool is_early) {
  static const char *const numpy_only[] = {"delta", "delta_delta", "pitch"};
  for (int index = 0; index < COUNT_OF(numpy_only); index++) {
    Setting setting = draft_peek(speech, numpy_only[index]);
    if (draft_take_flag(speech, numpy_only[index], false))
      setting_warning(setting,
                      "has no effect, as in the featurizer that TensorFlowASR's examples train with");
  }
  translate_frames(speech, is_early);
  translate_zscore(speech);
  draft_fill(speech,
             "{preemphasis: 0, normalize_signal: true, log_base: db, output_floor: 1e-10, top_db: 80,"
             " epsilon: 1e-9}");
}

// `prob` is the chance of all an augmentation's masks together.
static Item translate_masks(Setting setting, double prob) {
  static const char *const of_nlpaug[] = {"noise", "masking", "cropping", "loudness",
                                          "pitch", "shift",   "speed",    "vtlp"};
  Draft list = draft_open(setting);
  for (int index = 0; index < COUNT_OF(of_nlpaug); index++)
    if (draft_has(&list, of_nlpaug[index]))
      setting_error(
          draft_take(&list, of_nlpaug[index]),
          "nlpaug's augmentations are not supported; remove it, or use gauss_noise or the training set's "
          "speed_perturbation");
  static const char *const kinds[] = {"freq_masking", "time_masking"};
  for (int index = 0; index < COUNT_OF(kinds); index++) {
    if (!draft_has(&list, kinds[index])) continue;
    Draft masks = draft_take_section(&list, kinds[index]);
    draft_fill(&masks, "{skip_prob: %.15g}", 1 - prob);
    if (same_string(kinds[index], "time_masking")) {
      draft_move(&masks, "mask_factor", &masks, "width_limit");
      draft_fill(&masks, "{width_limit: 100}");
    }
    draft_put(&list, kinds[index], masks.item);
  }
  return list.item;
}

Item translate_augmentations(Setting setting, bool uses_tensorflow) {
  static const char *const keys[][2] = {
      {"before", "signal_augment"}, {"after", "feature_augment"}, {NULL, NULL}};
  Draft config = draft_open(setting);
  bool is_version_0 = draft_has(&config, "before") || draft_has(&config, "after");
  // 0.2 is the default of nlpaug 1.1's Sometimes.
  double prob = !is_version_0 ? 0.5 : uses_tensorflow ? 1 : 0.2;
  if (draft_has(&config, "prob"))
    probability_rule.read(draft_take(&config, "prob"), &probability_rule, &prob);
  draft_move_all(&config, &config, keys);
  for (int index = 0; keys[index][1] != NULL; index++)
    draft_put(&config, keys[index][1], translate_masks(draft_take(&config, keys[index][1]), prob));
  return config.item;
}
