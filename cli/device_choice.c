#include "cli/device_choice.h"

enum { FIRST_WITH_TF32 = 80 };

static bool is_given_as(const char *given, const char *name) {
  return given != NULL && same_string(given, name);
}

static bool settle_target(Arena *arena, Diagnostics *diagnostics, DeviceChoice *choice) {
  bool is_gpu = is_given_as(choice->target_name, "cuda");
  if (choice->architectures.count == 0) {
    APPEND(arena, choice->architectures, is_gpu ? "sm_80" : "native");
    if (is_gpu) APPEND(arena, choice->architectures, "sm_90");
  }
  choice->target = find_target(choice->architectures.items[0]);
  if (choice->target_name == NULL) is_gpu = choice->target->capability > 0;
  for (int index = 0; index < choice->architectures.count; index++) {
    const char *name = choice->architectures.items[index];
    const Target *target = find_target(name);
    if ((target->capability > 0) != is_gpu)
      return report_error(diagnostics, NOWHERE, "--arch %s does not go with --target %s", name,
                          is_gpu ? "cuda" : "cpu");
    if (target->capability < choice->target->capability) choice->target = target;
  }
  return is_gpu || choice->architectures.count == 1 ||
         report_error(diagnostics, NOWHERE, "a CPU program has one --arch");
}

bool settle_device(Arena *arena, Diagnostics *diagnostics, DeviceChoice *choice) {
  if (!settle_target(arena, diagnostics, choice)) return false;
  int capability = choice->target->capability;
  const char *name = choice->precision_name != NULL  ? choice->precision_name
                     : capability >= FIRST_WITH_TF32 ? "tf32"
                                                     : "f32";
  choice->precision = same_string(name, "tf32")   ? PRECISION_TF32
                      : same_string(name, "bf16") ? PRECISION_BF16
                                                  : PRECISION_F32;
  if (capability == 0 && choice->precision == PRECISION_TF32)
    return report_error(diagnostics, NOWHERE, "--precision tf32 needs --target cuda");
  if (capability > 0 && capability < FIRST_WITH_TF32 && choice->precision != PRECISION_F32)
    return report_error(diagnostics, NOWHERE, "--precision %s needs sm_80 or later, not %s", name,
                        choice->target->name);
  return true;
}

PassOptions pass_options_for(const DeviceChoice *choice, int64_t memory_budget) {
  return (PassOptions){.panel_width = choice->target->panel_width,
                       .memory_budget = memory_budget,
                       .precision = choice->precision,
                       .is_for_gpu = choice->target->capability > 0,
                       .has_small_blocks = choice->target->capability < 80};
}
