#include "runtime/callbacks/callback.h"

struct Callbacks {
  json_t *configs;
  LIST(Callback) list;
};

// In the order in which they act. A whole checkpoint comes last, so that it holds what the others have
// learnt.
static const CallbackKind *const kinds[] = {&tensorboard_kind, &early_stopping_kind, &averaging_kind,
                                            &model_checkpoint_kind};

// A callback's memory holds for as long as it has the same path and monitor. Its other options may change.
static json_t *memory_of(const Callback *callback, json_t *memories) {
  const char *path = json_string_value(json_object_get(callback->config, "path"));
  const char *metric = json_string_value(json_object_get(callback->config, "monitor"));
  const char *key =
      format_string(callback->arena, "%s %s %s%s", callback->kind->name, path != NULL ? path : "",
                    flag_in(callback->config, "maximizes") ? "-" : "", metric != NULL ? metric : "");
  if (!json_is_object(json_object_get(memories, key))) json_object_set_new(memories, key, json_object());
  return json_object_get(memories, key);
}

Callbacks *callbacks_open(CallbackHost host, json_t *memory) {
  Arena *arena = host.recognizer->arena;
  Callbacks *callbacks = NEW(arena, Callbacks);
  callbacks->configs = json_loads(host.recognizer->settings.callbacks, 0, NULL);
  for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
    json_t *configs = json_object_get(callbacks->configs, kinds[kind]->name);
    for (size_t index = 0; index < json_array_size(configs); index++) {
      APPEND(arena, callbacks->list,
             (Callback){kinds[kind], host, arena, host.recognizer->diagnostics,
                        .config = json_array_get(configs, index), .all = callbacks});
    }
  }
  // Last first, so that the others know which files the checkpoints take.
  for (int index = callbacks->list.count - 1; index >= 0; index--) {
    Callback *callback = &callbacks->list.items[index];
    callback->memory = memory_of(callback, memory);
    if (callback->kind->open(callback)) continue;
    callbacks_close(callbacks);
    return NULL;
  }
  return callbacks;
}

Callbacks *no_callbacks(Arena *arena) { return NEW(arena, Callbacks); }

// NOLINTBEGIN(bugprone-macro-parentheses): `callback` is declared here.
#define FOR_EACH_CALLBACK(callback, callbacks)       \
  for (Callback *callback = (callbacks)->list.items; \
       callback != NULL && callback < (callbacks)->list.items + (callbacks)->list.count; callback++)
// NOLINTEND(bugprone-macro-parentheses)

void callbacks_close(Callbacks *callbacks) {
  if (callbacks == NULL) return;
  FOR_EACH_CALLBACK(callback, callbacks) {
    if (callback->kind->close != NULL && callback->own != NULL) callback->kind->close(callback);
  }
  json_decref(callbacks->configs);
}

bool callbacks_after_step(Callbacks *callbacks, const Standing *standing) {
  FOR_EACH_CALLBACK(callback, callbacks) {
    if (callback->kind->after_step != NULL && !callback->kind->after_step(callback, standing)) return false;
  }
  return true;
}

bool callbacks_after_epoch(Callbacks *callbacks, const Standing *standing) {
  FOR_EACH_CALLBACK(callback, callbacks) {
    if (!callback->kind->after_epoch(callback, standing)) return false;
  }
  return true;
}

void callbacks_after_save(Callbacks *callbacks) {
  FOR_EACH_CALLBACK(callback, callbacks) {
    if (callback->kind->after_save != NULL) callback->kind->after_save(callback);
  }
}

static Callback *find_callback(const Callbacks *callbacks, const CallbackKind *kind) {
  FOR_EACH_CALLBACK(callback, callbacks) {
    if (callback->kind == kind) return callback;
  }
  return NULL;
}

bool any_saver_writes(const Callbacks *callbacks, const char *name) {
  FOR_EACH_CALLBACK(callback, callbacks) {
    if (callback->kind == &model_checkpoint_kind && saver_writes(callback, name)) return true;
  }
  return false;
}

bool callbacks_want_stop(const Callbacks *callbacks) {
  const Callback *early_stopping = find_callback(callbacks, &early_stopping_kind);
  return early_stopping != NULL && stops_early(early_stopping);
}

bool callbacks_average(Callbacks *callbacks, int64_t step, const char **path, int *count) {
  Callback *averaging = find_callback(callbacks, &averaging_kind);
  *path = NULL;
  return averaging == NULL || average_weights(averaging, step, path, count);
}
