// Makes one copy of each entry point for each bucket, with every size a constant.
//
// The passes before this one run once, on sizes that are formulas over the bucket's. The copies share the
// module's state, and later its working memory. An entry point without symbolic sizes serves all buckets as
// it is.
#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
  const BucketSizes *bucket;  // NULL only looks.
  bool found_symbolic;
} Resolver;

static void resolve_size(Module *module, Resolver *resolver, const Node *node, Size *size) {
  if (!is_symbolic(*size)) return;
  resolver->found_symbolic = true;
  if (resolver->bucket == NULL) return;
  int64_t value =
      evaluate_size(&module->sizes, *size, resolver->bucket->bindings, resolver->bucket->binding_count);
  if (value >= 0 && value <= INT32_MAX) {
    *size = value;
    return;
  }
  Text text = text_create(module->arena);
  print_size(&text, &module->sizes, *size);
  node_error(module, node,
             value < 0 ? "no bucket gives a value to the size %s" : "the size %s is too large for an axis",
             text.bytes);
}

static void resolve_types(Module *module, Resolver *resolver, Node *const *values, int count) {
  for (int index = 0; index < count; index++) {
    Type *type = &values[index]->type;
    double elements = 1;
    for (int axis = 0; axis < type->rank; axis++) {
      resolve_size(module, resolver, values[index], &type->axes[axis].size);
      elements *= (double)larger(1, type->axes[axis].size);
    }
    // No machine holds that, and sums of such sizes would overflow.
    if (elements > 0x1p42)
      node_error(module, values[index],
                 "a tensor would have %.3g elements, and the limit is 2^42; choose shorter buckets or a "
                 "smaller batch",
                 elements);
  }
}

static Node *resolve_node(Builder *builder, Node *node, void *resolver) {
  resolve_size(builder->module, resolver, node, &node->attributes.size);
  resolve_types(builder->module, resolver, &node, 1);
  resolve_types(builder->module, resolver, node->results.items, node->results.count);
  for (int body = 0; body < node->body_count; body++)
    resolve_types(builder->module, resolver, node->bodies[body]->arguments.items,
                  node->bodies[body]->arguments.count);
  return NULL;
}

void resolve_buckets(Module *module, const PassOptions *options) {
  int count = module->entries.count;
  const Entry *originals = arena_copy(module->arena, module->entries.items, sizeof(Entry) * (size_t)count);
  module->entries.count = 0;
  for (int index = 0; index < count; index++) {
    Resolver probe = {0};
    rewrite_region(module, originals[index].body, resolve_node, &probe);
    if (!probe.found_symbolic) {
      APPEND(module->arena, module->entries, originals[index]);
      continue;
    }
    // Without buckets, one that binds nothing finds the size to complain about.
    for (int bucket = 0; bucket < larger(1, options->bucket_count); bucket++) {
      Builder builder = builder_at_end(module, add_entry(module, originals[index].name, bucket));
      NodeMap copies = {.arena = arena_create()};
      copy_nodes(&builder, originals[index].body, &copies);
      arena_destroy(copies.arena);
      Resolver resolver = {options->bucket_count > 0 ? &options->buckets[bucket] : &(BucketSizes){0}, false};
      rewrite_region(module, builder.region, resolve_node, &resolver);
    }
  }
}
