// speech_config: features and augmentation.
#include <math.h>

#include "frontend/document/number.h"
#include "frontend/keys/parts.h"

static bool read_mask_value(Setting setting, const Rule *rule, void *field) {
  MaskValue *value = field;
  double number;
  if (setting.item->kind == ITEM_SCALAR && parse_config_number(setting.item->text, &number))
    return real_rule.read(setting, &real_rule, &value->number);
  return rule_read_choice(setting, rule, &value->fill);
}

static const Rule mask_value_rule = {
    .read = read_mask_value,
    .size = sizeof(MaskValue),
    .choices =
        (const Choice[]){
            {"zero", MASK_NUMBER}, {"mean", MASK_MEAN}, {"min", MASK_MIN}, {"max", MASK_MAX}, {0}},
};

static const Key mask_keys[] = {
    {"prob", &probability_rule, "1", FIELD(AugmentationSpec, prob)},
    {"num_masks", &optional_depth_rule, "1", FIELD(AugmentationSpec, num_masks)},
    {"skip_prob", &probability_rule, "0", FIELD(AugmentationSpec, skip_prob)},
    {"mask_value", &mask_value_rule, "zero", FIELD(AugmentationSpec, mask_value)},
    {0},
};

static const Key freq_masking_keys[] = {
    {"mask_factor", &size_rule, "27", FIELD(AugmentationSpec, mask_factor)}, {0}};

static const Key time_masking_keys[] = {
    {"p_upperbound", &probability_rule, "1", FIELD(AugmentationSpec, p_upperbound)},
    {"width_limit", &size_rule, "null", FIELD(AugmentationSpec, width_limit)},
    {"mask_factor", &real_rule, "-1",
     .warning = "has no effect, as in TensorFlowASR; p_upperbound limits a time mask"},
    {0},
};

static const Key gauss_noise_keys[] = {
    {"prob", &probability_rule, "0.5", FIELD(AugmentationSpec, prob)},
    {"mean", &real_rule, "0", FIELD(AugmentationSpec, mean)},
    {"stddev", &nonnegative_rule, "0.075", FIELD(AugmentationSpec, stddev)},
    {0},
};

// TensorFlowASR applies them in the order of their names, however the config lists them.
static const struct {
  const char *name;
  AugmentationType type;
  const Key *keys;
} augmentations[] = {
    {"freq_masking", AUGMENT_FREQ_MASKING, freq_masking_keys},
    {"gauss_noise", AUGMENT_GAUSS_NOISE, gauss_noise_keys},
    {"time_masking", AUGMENT_TIME_MASKING, time_masking_keys},
};

static AugmentationList read_augmentations(Setting setting, bool has_frequencies) {
  AugmentationSpec *items = NEW_ARRAY(setting.reader->arena, AugmentationSpec, COUNT_OF(augmentations));
  int count = 0;
  Section section = section_open(setting);
  for (int index = 0; index < COUNT_OF(augmentations); index++) {
    Section options = section_open(section_get(&section, augmentations[index].name));
    if (!section_has(&section, augmentations[index].name)) continue;
    AugmentationSpec *item = &items[count++];
    item->type = augmentations[index].type;
    if (item->type == AUGMENT_FREQ_MASKING && !has_frequencies)
      setting_error(options.setting, "a signal has no frequency bins; move this to feature_augment");
    if (item->type != AUGMENT_GAUSS_NOISE) section_read(&options, mask_keys, item);
    section_read(&options, augmentations[index].keys, item);
    section_close(&options);
  }
  section_close(&section);
  return (AugmentationList){items, count};
}

void config_read_augmentation(Setting setting, SpeechSpec *speech) {
  Section section = section_open(setting);
  speech->signal_augment = read_augmentations(section_get(&section, "signal_augment"), false);
  speech->feature_augment = read_augmentations(section_get(&section, "feature_augment"), true);
  section_close(&section);
}

static const Rule feature_type_rule =
    CHOICES({"log_mel_spectrogram", FEATURE_LOG_MEL_SPECTROGRAM}, {"spectrogram", FEATURE_SPECTROGRAM},
            {"mfcc", FEATURE_MFCC}, {"log_gammatone_spectrogram", FEATURE_LOG_GAMMATONE_SPECTROGRAM});
static const Rule log_base_rule = CHOICES({"e", LOG_BASE_E}, {"10", LOG_BASE_10}, {"db", LOG_DECIBELS});
static const Rule zscore_rule =
    CHOICES({"time", ZSCORE_TIME}, {"frequency", ZSCORE_FREQUENCY}, {"utterance", ZSCORE_UTTERANCE});
static const Rule milliseconds_rule = REAL_RULE("milliseconds from 0 to 1000", 0, 1000);
static const Rule epsilon_rule = REAL_RULE("a number from 1e-30 to 0.001", 1e-30, 0.001);

static const Key speech_keys[] = {
    {"feature_type", &feature_type_rule, "log_mel_spectrogram", FIELD(SpeechSpec, feature_type)},
    {"sample_rate", &size_rule, "16000", FIELD(SpeechSpec, sample_rate)},
    {"frame_ms", &milliseconds_rule, "25", FIELD(SpeechSpec, frame_ms)},
    {"stride_ms", &milliseconds_rule, "10", FIELD(SpeechSpec, stride_ms)},
    {"nfft", &(const Rule)INTEGER_RULE(2, 65536), "512", FIELD(SpeechSpec, nfft), .nullable = true},
    {"num_feature_bins", &size_rule, "80", FIELD(SpeechSpec, num_feature_bins)},
    {"preemphasis", &probability_rule, "0.97", FIELD(SpeechSpec, preemphasis), .nullable = true},
    {"pad_end", &flag_rule, "true", FIELD(SpeechSpec, pad_end)},
    {"use_librosa_like_stft", &flag_rule, "false", FIELD(SpeechSpec, use_librosa_like_stft)},
    {"epsilon", &epsilon_rule, "1e-6", FIELD(SpeechSpec, epsilon)},
    {"center", &flag_rule, "false", FIELD(SpeechSpec, center)},
    {"output_floor", &positive_rule, "null", FIELD(SpeechSpec, output_floor)},
    {"top_db", &nonnegative_rule, "null", FIELD(SpeechSpec, top_db)},
    {"lower_edge_hertz", &nonnegative_rule, "0", FIELD(SpeechSpec, lower_edge_hertz)},
    {"upper_edge_hertz", &positive_rule, "8000", FIELD(SpeechSpec, upper_edge_hertz)},
    {"log_base", &log_base_rule, "e", FIELD(SpeechSpec, log_base)},
    {"normalize_signal", &flag_rule, "false", FIELD(SpeechSpec, normalize_signal)},
    {"normalize_zscore", &flag_rule, "false", FIELD(SpeechSpec, normalize_zscore)},
    {"zscore_over", &zscore_rule, "time", FIELD(SpeechSpec, zscore_over)},
    {"normalize_min_max", &flag_rule, "false", FIELD(SpeechSpec, normalize_min_max)},
    {"padding", &optional_size_rule, "0", FIELD(SpeechSpec, padding)},
    {0},
};

// Halves round to even, as in Python.
static int count_samples(Setting setting, double milliseconds, int sample_rate, int least) {
  int samples = (int)nearbyint(sample_rate * milliseconds / 1000);
  if (samples < least)
    setting_error(setting, "%g ms is %d samples at %d Hz; the least is %d", milliseconds, samples,
                  sample_rate, least);
  return samples;
}

static void settle_frames(Section *section, SpeechSpec *speech) {
  speech->frame_length =
      count_samples(section_get(section, "frame_ms"), speech->frame_ms, speech->sample_rate, 2);
  speech->frame_step =
      count_samples(section_get(section, "stride_ms"), speech->stride_ms, speech->sample_rate, 1);
  if (speech->nfft == 0) speech->nfft = speech->frame_length;
  if (speech->use_librosa_like_stft && speech->nfft < speech->frame_length)
    setting_error(section_get(section, "nfft"),
                  "%d is less than the frame's %d samples, which use_librosa_like_stft needs", speech->nfft,
                  speech->frame_length);
  else if (speech->nfft < speech->frame_length)
    setting_warning(section_get(section, "nfft"),
                    "%d is less than the frame's %d samples, so the rest of each frame is lost", speech->nfft,
                    speech->frame_length);
}

static void check_bins(Section *section, const SpeechSpec *speech) {
  Setting upper_edge = section_get(section, "upper_edge_hertz");
  if (speech->feature_type == FEATURE_SPECTROGRAM) {
    if (speech->num_feature_bins > speech->nfft / 2 + 1)
      setting_error(section_get(section, "num_feature_bins"),
                    "%d is more than the %d bins of an FFT of size %d", speech->num_feature_bins,
                    speech->nfft / 2 + 1, speech->nfft);
  } else if (speech->lower_edge_hertz >= speech->upper_edge_hertz) {
    setting_error(section_get(section, "lower_edge_hertz"), "%g must be below upper_edge_hertz, %g",
                  speech->lower_edge_hertz, speech->upper_edge_hertz);
  } else if (speech->upper_edge_hertz > speech->sample_rate / 2.0) {
    setting_warning(upper_edge,
                    "%g is above half the sample rate, so the highest bins hold no signal; set it to %g",
                    speech->upper_edge_hertz, speech->sample_rate / 2.0);
  }
}

// The compiler works out the Fourier transform, the filters and the cosine transform as matrices.
static void check_tables(Section *section, const SpeechSpec *speech) {
  enum { MOST_TABLE_ENTRIES = 1 << 25, MOST_FILTERS = 4096 };
  if (fmin(speech->frame_length, speech->nfft) * speech->nfft > MOST_TABLE_ENTRIES)
    setting_error(section_get(section, "nfft"), "%d times a frame's %d samples is above the limit of 2^25",
                  speech->nfft, speech->frame_length);
  int most_filters = (int)fmin(MOST_FILTERS, (double)MOST_TABLE_ENTRIES / speech->nfft);
  if (speech->feature_type != FEATURE_SPECTROGRAM && speech->num_feature_bins > most_filters)
    setting_error(section_get(section, "num_feature_bins"), "%d is above the limit of %d filters",
                  speech->num_feature_bins, most_filters);
}

void config_read_speech(Setting setting, SpeechSpec *speech) {
  speech->top_db = INFINITY;
  speech->location = setting.item->location;
  Section section = section_open(setting);
  section_read(&section, speech_keys, speech);
  if (section_is_sound(&section)) settle_frames(&section, speech);
  if (section_is_sound(&section)) check_bins(&section, speech);
  if (section_is_sound(&section)) check_tables(&section, speech);
  if (speech->normalize_zscore && speech->normalize_min_max) {
    setting_warning(section_get(&section, "normalize_min_max"), "has no effect with normalize_zscore");
    speech->normalize_min_max = false;
  }

  if (speech->zscore_over != ZSCORE_TIME && !speech->normalize_zscore)
    setting_warning(section_get(&section, "zscore_over"), "has no effect unless features are normalized");

  config_read_augmentation(section_get(&section, "augmentation_config"), speech);
  section_close(&section);
}
