#include "runtime/pretrained/fitting.h"

#include <string.h>

enum { MOST_MISFITS_NAMED = 10 };

// A line each, with spaces between a line's patterns.
const char *write_fitting_rules(Arena *arena, const FittingRules *rules) {
  const NamePatterns lists[] = {rules->unused, rules->optional, rules->untrained, rules->tied};
  Text text = text_create(arena);
  text_print(&text, "%s\n", rules->base_prefix != NULL ? rules->base_prefix : "");
  for (int list = 0; list < COUNT_OF(lists); list++) {
    for (int index = 0; index < lists[list].count; index++)
      text_print(&text, "%s ", lists[list].items[index].text);
    text_print(&text, "\n");
  }
  return text.bytes;
}

static const char *take_line(Arena *arena, const char **rest) {
  const char *line = copy_string(arena, *rest, strcspn(*rest, "\n"));
  *rest += strlen(line);
  *rest += **rest == '\n';
  return line;
}

FittingRules read_fitting_rules(Arena *arena, const char *text) {
  FittingRules rules = {.base_prefix = take_line(arena, &text)};
  rules.unused = name_patterns(arena, take_line(arena, &text));
  rules.optional = name_patterns(arena, take_line(arena, &text));
  rules.untrained = name_patterns(arena, take_line(arena, &text));
  rules.tied = name_patterns(arena, take_line(arena, &text));
  return rules;
}

static bool has_tensor(const SafetensorsTable *model, const char *name) {
  for (int index = 0; index < model->tensors.count; index++)
    if (same_string(model->tensors.items[index].name, name)) return true;
  return false;
}

bool check_factors_are_used(const TensorSet *set, const SafetensorsTable *model) {
  for (const FoundTensor *tensor = set->tensors.items; tensor < set->tensors.items + set->tensors.count;
       tensor++)
    if (name_matches("lora_[AB]", tensor->name) && !starts_with(tensor->name, "optimizer/") &&
        !has_tensor(model, tensor->name))
      return report_error(
          set->diagnostics, (Location){tensor->path, 0},
          "this model has no '%s', so what LoRA has learned would be lost; merge it first, with "
          "`stapes export` and the config that it was trained with",
          tensor->stored->name);
  return true;
}

// A config may well take just the first few of a folder's layers, so this is no error.
static void warn_of_leftovers(const TensorSet *set, const FittingRules *rules,
                              const SafetensorsTable *model) {
  const char *example = NULL;
  int count = 0;
  for (const FoundTensor *tensor = set->tensors.items; tensor < set->tensors.items + set->tensors.count;
       tensor++) {
    bool is_expected = any_pattern_matches(rules->unused, tensor->name) ||
                       any_pattern_matches(rules->tied, tensor->name) ||
                       starts_with(tensor->name, "optimizer/") || has_tensor(model, tensor->name);
    if (!is_expected && count++ == 0) example = tensor->stored->name;
  }
  if (count > 0)
    report_warning(set->diagnostics, (Location){set->path, 0},
                   "the model has no use for %d of the tensors, such as '%s'", count, example);
}

static const FoundTensor *find_by_either_name(const TensorSet *set, NamePatterns tied, const char *name) {
  const FoundTensor *found = find_tensor(set, name);
  bool is_tied = tied.count == 2 && same_string(name, tied.items[0].text);
  return found == NULL && is_tied ? find_tensor(set, tied.items[1].text) : found;
}

// Where the two differ, transformers uses both, whatever the config says.
static bool check_tie(const TensorSet *set, NamePatterns tied) {
  if (tied.count != 2) return true;
  const FoundTensor *first = find_tensor(set, tied.items[0].text),
                    *second = find_tensor(set, tied.items[1].text);
  if (first == NULL || second == NULL) return true;
  bool is_read = true, is_same = has_shape(second->stored, first->stored->sizes, first->stored->rank);
  if (is_same) {
    size_t bytes = sizeof(float);
    for (int axis = 0; axis < first->stored->rank; axis++) bytes *= (size_t)first->stored->sizes[axis];
    Arena *scratch = arena_create();
    float *firsts = arena_allocate(scratch, bytes), *seconds = arena_allocate(scratch, bytes);
    is_read = read_reals(set, first, firsts) && read_reals(set, second, seconds);
    is_same = is_read && memcmp(firsts, seconds, bytes) == 0;
    arena_destroy(scratch);
  }
  if (is_same || !is_read) return is_same;
  return report_error(set->diagnostics, (Location){second->path, 0},
                      "'%s' differs from '%s', but the config ties them; compile with --set "
                      "model_config.config.tie_word_embeddings=false",
                      second->name, first->name);
}

const FoundTensor **fit_tensors(const TensorSet *set, const FittingRules *rules,
                                const SafetensorsTable *model, bool will_train) {
  Arena *arena = set->arena;
  Location location = {set->path, 0};
  const FoundTensor **fits = NEW_ARRAY(arena, const FoundTensor *, model->tensors.count);
  int misfits = 0;
  for (int index = 0; index < model->tensors.count; index++) {
    const StoredTensor *wanted = &model->tensors.items[index];
    const FoundTensor *found = find_by_either_name(set, rules->tied, wanted->name);
    bool is_untrained = any_pattern_matches(rules->untrained, wanted->name);
    if (found != NULL && has_shape(found->stored, wanted->sizes, wanted->rank)) {
      if (!check_real(set, fits[index] = found)) return NULL;
    } else if (is_untrained && !will_train) {
      report_error(set->diagnostics, NOWHERE,
                   "'%s' is new in this model, and has to be trained; give a run's weights with --weights",
                   wanted->name);
      return NULL;
    } else if (!is_untrained && (found != NULL || !any_pattern_matches(rules->optional, wanted->name)) &&
               ++misfits <= MOST_MISFITS_NAMED) {
      report_error(
          set->diagnostics, found != NULL ? (Location){found->path, 0} : location,
          "'%s' is %s in the weights, but %s in the config's model", wanted->name,
          found != NULL ? describe_shape(arena, found->stored->sizes, found->stored->rank) : "missing",
          describe_shape(arena, wanted->sizes, wanted->rank));
    }
  }
  if (misfits > MOST_MISFITS_NAMED)
    report_error(set->diagnostics, location, "%d more tensors do not fit", misfits - MOST_MISFITS_NAMED);
  if (misfits > 0 || !check_factors_are_used(set, model) || !check_tie(set, rules->tied)) return NULL;
  warn_of_leftovers(set, rules, model);
  return fits;
}
