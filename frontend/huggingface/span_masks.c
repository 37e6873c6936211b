#include "frontend/huggingface/span_masks.h"

void read_span_masks(Section *config, bool applies_by_default, int width, SpanMasksSpec *masks) {
  static const Key keys[] = {
      {"mask_time_prob", &probability_rule, "0.05", FIELD(SpanMasksSpec, time.share)},
      {"mask_time_length", &size_rule, "10", FIELD(SpanMasksSpec, time.length)},
      {"mask_time_min_masks", &optional_depth_rule, "2", FIELD(SpanMasksSpec, time.least_count)},
      {"mask_feature_prob", &probability_rule, "0", FIELD(SpanMasksSpec, features.share)},
      {"mask_feature_length", &size_rule, "10", FIELD(SpanMasksSpec, features.length)},
      {"mask_feature_min_masks", &optional_depth_rule, "0", FIELD(SpanMasksSpec, features.least_count)},
      {0}};
  bool applies = false;
  const Key switch_keys[] = {
      {"apply_spec_augment", &flag_rule, applies_by_default ? "true" : "false", .size = sizeof applies}, {0}};
  section_read(config, keys, masks);
  section_read(config, switch_keys, &applies);
  for (const Key *key = keys; !applies && key->name != NULL; key++) {
    Setting setting = section_get(config, key->name);
    if (setting.item->written_as != NULL)
      setting_warning(setting, "has no effect without apply_spec_augment");
  }
  if (!applies) *masks = (SpanMasksSpec){0};
  if (section_is_sound(config) && masks->features.share > 0 && masks->features.length > width)
    setting_error(section_get(config, "mask_feature_length"), "%d is more than the %d features",
                  masks->features.length, width);
}
