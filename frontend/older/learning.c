// The optimizer and running_config of older versions, as their training scripts used them.
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "frontend/older/parts.h"

// Keys without a class were Adam's, under the Transformer's schedule.
static Item scheduled_adam(Draft *adam, double dmodel) {
  static const char *const keys[][2] = {{"beta1", "beta_1"}, {"beta2", "beta_2"}, {NULL, NULL}};
  draft_move_all(adam, adam, keys);
  if (dmodel > 0 && !draft_has(adam, "learning_rate")) {
    Draft schedule = draft_create(draft_setting(adam));
    draft_move(adam, "warmup_steps", &schedule, "warmup_steps");
    draft_fill(&schedule, "{warmup_steps: 10000, dmodel: %.17g, max_lr: %.17g}", dmodel, 0.05 / sqrt(dmodel));
    draft_put(adam, "learning_rate",
              class_item("tensorflow_asr.optimizers.schedules>TransformerSchedule", &schedule));
  }
  return class_item("Adam", adam);
}

void translate_optimizer(Draft *learning, double dmodel) {
  if (draft_peek(learning, "optimizer_config").item->kind == ITEM_SCALAR) return;
  Draft optimizer = draft_take_section(learning, "optimizer_config");
  if (!draft_has(&optimizer, "class_name")) {
    draft_put(learning, "optimizer_config", scheduled_adam(&optimizer, dmodel));
    return;
  }
  Draft config = draft_take_section(&optimizer, "config");
  draft_move(&config, "lr", &config, "learning_rate");
  draft_put(&optimizer, "config", config.item);
  draft_put(learning, "optimizer_config", optimizer.item);
}

// A path that is written out is often one of another machine. With a modeldir, it goes to `folder` there,
// under its own name if `keeps_name`. Returns whether it can be used.
static bool place_output(Draft *config, const char *key, const char *modeldir, const char *folder,
                         bool keeps_name) {
  Arena *arena = config->reader->arena;
  Setting path = draft_peek(config, key);
  const char *written = text_of(path), *name = written + strlen(written);
  if (written[0] == '\0' || path.item->from_command_line) return true;
  if (modeldir == NULL) {
    if (!isalpha((unsigned char)written[0]) || written[1] != ':') return true;
    setting_warning(path, "has no effect: '%s' is on a Windows drive; give a modeldir to write there instead",
                    written);
    return false;
  }
  while (name > written && strchr("/\\", name[-1]) == NULL) name--;
  const char *place = join_path(arena, modeldir, folder);
  Item moved = with_text(path, keeps_name ? join_path(arena, place, name) : place);
  setting_warning(path, "the modeldir is given, so this is '%s'", moved.text);
  draft_take(config, key);
  draft_put(config, key, moved);
  return true;
}

static void translate_callbacks(Draft *running, Draft *learning, const char *modeldir) {
  static const struct {
    const char *key, *class_name, *path_key, *folder;
    bool is_file;
  } kinds[] = {{"checkpoint", "ModelCheckpoint", "filepath", "checkpoints", true},
               {"tensorboard", "TensorBoard", "log_dir", "tensorboard", false},
               {"early_stopping", "EarlyStopping", NULL, NULL, false},
               {"backup_and_restore", "BackupAndRestore", NULL, NULL, false}};
  Item callbacks = repeated(draft_setting(running), 0);
  for (int index = 0; index < COUNT_OF(kinds); index++) {
    Setting setting = draft_take(running, kinds[index].key);
    if (setting.item->kind == ITEM_NULL) continue;
    Draft config = draft_open(setting);
    if (kinds[index].path_key == NULL ||
        place_output(&config, kinds[index].path_key, modeldir, kinds[index].folder, kinds[index].is_file))
      APPEND(running->reader->arena, callbacks.children, class_item(kinds[index].class_name, &config));
  }
  if (callbacks.children.count > 0) draft_put(learning, "callbacks", callbacks);
}

void translate_running_config(Draft *learning, const char *modeldir) {
  static const char *const keys[][2] = {{"batch_size", "batch_size"},
                                        {"num_epochs", "num_epochs"},
                                        {"accumulation_steps", "ga_steps"},
                                        {NULL, NULL}};
  Draft running = draft_take_section(learning, "running_config");
  Section known = section_open(draft_setting(&running));
  for (int index = 0; keys[index][0] != NULL; index++) section_get(&known, keys[index][0]);
  draft_move_all(&running, learning, keys);
  translate_callbacks(&running, learning, modeldir);
  draft_drop(&running, "outdir", "--modeldir, or a program's --out, names the run's folder");
  draft_drop(&running, "states_dir", "every run saves last.safetensors in its folder, and resumes from it");
  draft_drop(&running, "log_interval_steps", "metrics.jsonl gets every step");
  draft_drop(&running, "save_interval_steps", "a checkpoint's save_freq says how often it is written");
  draft_drop(&running, "eval_interval_steps", "evaluation follows each epoch");
  section_close(&known);
}
