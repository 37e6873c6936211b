#include "passes/disabled.h"

#include "base/layer_names.h"

static bool is_in_layer(Arena *scratch, const Node *node, const char *layer) {
  return is_within_layer(layer_of(scratch, node->scope, NULL), layer);
}

bool is_disabled(Arena *scratch, DisabledList list, const char *name, const Node *node) {
  for (int index = 0; index < list.count; index++) {
    Disabled item = list.items[index];
    if (same_string(item.name, name) &&
        (item.layer == NULL || (node != NULL && is_in_layer(scratch, node, item.layer))))
      return true;
  }
  return false;
}

static bool has_layer(Arena *scratch, const Region *region, const char *layer) {
  FOR_EACH_NODE (node, region) {
    if (is_in_layer(scratch, node, layer)) return true;
    for (int body = 0; body < node->body_count; body++)
      if (has_layer(scratch, node->bodies[body], layer)) return true;
  }
  return false;
}

bool check_disabled_layers(DisabledList list, const Module *module) {
  for (int index = 0; index < list.count; index++) {
    Disabled item = list.items[index];
    bool is_there = item.layer == NULL;
    for (int entry = 0; !is_there && entry < module->entries.count; entry++)
      is_there = has_layer(module->arena, module->entries.items[entry].body, item.layer);
    if (!is_there)
      return report_error(module->diagnostics, NOWHERE,
                          "--disable %s names the layer '%s', which the model does not have; 'stapes plan' "
                          "lists its layers",
                          item.name, item.layer);
  }
  return true;
}
