// `stapes compile` and `stapes plan`: the whole way from a config to a program, or as far as --emit asks.
#include "cli/compile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/attachments.h"
#include "cli/bundle.h"
#include "cli/inference.h"
#include "cli/language_model.h"
#include "cli/memory_fit.h"
#include "cli/plan/plan.h"
#include "cli/pretrained/weights.h"
#include "cli/stablehlo.h"
#include "cli/streaming.h"
#include "cli/training_settings.h"
#include "cli/weight_files.h"
#include "cli/whisper_settings.h"
#include "codegen/program_cache.h"
#include "ir/text_form.h"
#include "models/heads/attention_decoder.h"
#include "passes/passes.h"
#include "passes/schedule.h"
#include "runtime/pretrained/built_in.h"
#include "runtime/recognizer/report.h"
#include "runtime/search/generator.h"
#include "runtime/transcripts/inference_report.h"

enum { MOST_CACHED_PROGRAM_BYTES = 500 * 1000 * 1000 };

static const char *environment(const char *name) {
  const char *value = getenv(name);
  return value != NULL && value[0] != '\0' ? value : NULL;
}

const char *cache_folder(const Invocation *invocation) {
  Arena *arena = invocation->arena;
  const char *folder = environment("STAPES_CACHE"), *caches = environment("XDG_CACHE_HOME"),
             *home = environment("HOME");
  if (folder == NULL && caches != NULL) folder = join_path(arena, caches, "stapes");
  if (folder == NULL && home != NULL) folder = join_path(arena, home, ".cache/stapes");
  if (folder == NULL || make_folders(arena, folder)) return folder;
  report_warning(invocation->diagnostics, (Location){folder, 0}, "kernels are not cached: %s",
                 strerror(errno));
  return NULL;
}

static bool add_generator(const Invocation *invocation, const Spec *spec, Source *source) {
  const AttentionDecoderSpec *decoder = &spec->model.decoder;
  PathSpec language_model = spec->search.language_model;
  if (language_model.path != NULL || language_model.undefined_variable != NULL)
    return report_error(invocation->diagnostics, language_model.location,
                        "lm_config: an attention decoder's search takes no language model");
  GeneratorSettings settings = {decoder->start_token,        decoder->end_token,
                                decoder->positions,          widest_decoder_beam(&spec->search),
                                spec->search.early_stopping, (float)spec->search.length_penalty};
  APPEND(invocation->arena, source->attachments,
         (Attachment){GENERATOR_ATTACHMENT, arena_copy(invocation->arena, &settings, sizeof settings),
                      sizeof settings});
  return true;
}

// A folder of configs alone can be planned, and its code shown.
static bool check_vocabulary_is_there(const Invocation *invocation, const Spec *spec) {
  const Arguments *arguments = &invocation->arguments;
  bool only_plans =
      arguments->command == RUN_PLAN || arguments->command == RUN_CHECK || !is_linked(arguments->emit);
  bool has_data = arguments->manifests.count > 0 || spec->data.train.manifest_count > 0;
  return spec->tokenizer.lack == NULL || (only_plans && !has_data) ||
         report_error(invocation->diagnostics, spec->tokenizer.vocabulary_location, "%s",
                      spec->tokenizer.lack);
}

bool prepare_source(const Invocation *invocation, const Spec *spec, const Model *model, Source *source) {
  *source = (Source){.spec = spec, .module = model->module};
  if (spec->model.head == HEAD_ATTENTION && !add_generator(invocation, spec, source)) return false;
  if (spec->model.encoder.type == ENCODER_WHISPER)
    APPEND(invocation->arena, source->attachments, describe_whisper(invocation->arena, spec, model));
  Attachment vocabulary, settings, language_model = {0};
  if (!check_vocabulary_is_there(invocation, spec)) return false;
  Tokenizer *tokenizer = load_vocabulary(invocation, spec, &vocabulary);
  if (tokenizer == NULL) return false;
  BucketPlan plan = {0};
  bool prepared =
      plan_buckets(invocation, spec, model, tokenizer, &plan) &&
      load_language_model(invocation, spec, tokenizer, invocation->arguments.inference, &language_model);
  source->buckets = plan.buckets;
  source->rows = plan.rows;
  if (invocation->arguments.inference) {
    prepared = prepared && prepare_inference(invocation, model, tokenizer, source);
  } else if (prepared) {
    prepared = describe_settings(invocation, spec, model, plan.padding, &settings);
    APPEND(invocation->arena, source->attachments, vocabulary);
    APPEND(invocation->arena, source->attachments, settings);
    if (needs_fitting_rules(spec))
      APPEND(invocation->arena, source->attachments, fitting_attachment(invocation->arena, spec));
    if (carries_weights(invocation, spec))
      APPEND(invocation->arena, source->attachments, (Attachment){BUILT_IN_ATTACHMENT, "", 1});
  }
  if (language_model.bytes != NULL) APPEND(invocation->arena, source->attachments, language_model);
  if (spec->search.norm_score)
    APPEND(invocation->arena, source->attachments, (Attachment){NORM_SCORE_ATTACHMENT, "", 1});
  tokenizer_destroy(tokenizer);
  return prepared;
}

// Whatever lower_module and lower_to_schedule read must be in here.
static const char *key_of(const Invocation *invocation, const Source *source, const char *cache) {
  const Arguments *arguments = &invocation->arguments;
  Text recipe = text_create(arena_create());
  int64_t numbers[] = {arguments->device.precision, arguments->memory,     arguments->working_memory,
                       arguments->batch_size,       source->buckets.count, source->module->stream_count};
  text_append(&recipe, numbers, sizeof numbers);
  text_append(&recipe, source->buckets.items, sizeof(StapesBucket) * (size_t)source->buckets.count);
  for (int index = 0; index < source->attachments.count; index++) {
    const Attachment *attachment = &source->attachments.items[index];
    text_append(&recipe, &attachment->length, sizeof attachment->length);
    text_append(&recipe, attachment->bytes, attachment->length);
  }
  for (int index = 0; index < arguments->disabled.count; index++) {
    Disabled disabled = arguments->disabled.items[index];
    text_print(&recipe, "%s:%s\n", disabled.name, disabled.layer != NULL ? disabled.layer : "");
  }
  print_module(&recipe, source->module);
  const char *key = program_key(invocation->arena, cache, arguments->device.target, &recipe);
  arena_destroy(recipe.arena);
  return key;
}

static bool lower_module(const Invocation *invocation, const Source *source, PassOptions *passes) {
  const Arguments *arguments = &invocation->arguments;
  if (!check_disabled_layers(arguments->disabled, source->module)) return false;
  int64_t budget = arguments->working_memory;
  if (arguments->memory > 0 && !fit_memory(invocation, source->spec, source->buckets, &budget)) return false;
  *passes = lowering_options(invocation->arena, arguments, source->buckets, budget);
  return run_passes(source->module, passes) &&
         (!arguments->inference || embed_weights(invocation, source->spec, source->module));
}

Schedule *lower_to_schedule(const Invocation *invocation, const Source *source) {
  PassOptions passes;
  Schedule *schedule = lower_module(invocation, source, &passes) ? fuse(source->module, &passes) : NULL;
  if (schedule == NULL) return NULL;
  plan_memory(schedule);
  if (invocation->arguments.inference &&
      !check_constant_bytes(invocation, source->spec, schedule->constants_bytes))
    return NULL;
  return check_memory_budget(schedule, passes.memory_budget) ? schedule : NULL;
}

// NULL if the schedule is.
static Program *program_of(const Invocation *invocation, const Source *source, const Schedule *schedule) {
  ProgramOptions options = {invocation->arguments.device.target, source->buckets.items, source->buckets.count,
                            source->attachments.items, source->attachments.count};
  return schedule == NULL ? NULL : generate_program(invocation->arena, schedule, &options);
}

static Program *lower_to_program(const Invocation *invocation, const Source *source) {
  return program_of(invocation, source, lower_to_schedule(invocation, source));
}

static Program *compile_program(const Invocation *invocation, const Source *source, const char *cache) {
  Diagnostics *diagnostics = invocation->diagnostics;
  // Weights are seldom shipped twice, and would crowd other programs out of the cache.
  const char *key = invocation->arguments.inference ? NULL : key_of(invocation, source, cache);
  Program *program = read_cached_program(invocation->arena, cache, key, invocation->arguments.device.target);
  if (program != NULL) return program;
  int earlier_warnings = diagnostics->warning_count;
  program = lower_to_program(invocation, source);
  if (program == NULL || !compile_kernels(invocation->arena, diagnostics, program, cache)) return NULL;
  // A warning must come again the next time.
  if (diagnostics->warning_count == earlier_warnings)
    write_cached_program(diagnostics, cache, key, program, MOST_CACHED_PROGRAM_BYTES);
  return program;
}

static bool emit_module(const Invocation *invocation, const Module *module) {
  Text text = text_create(invocation->arena);
  print_module(&text, module);
  return write_text(invocation, &text);
}

static bool emit_schedule(const Invocation *invocation, const Schedule *schedule) {
  Text text = text_create(invocation->arena);
  print_schedule(&text, schedule);
  return write_text(invocation, &text);
}

// Each kernel is a module of its own.
static bool emit_kernels(const Invocation *invocation, const Program *program) {
  bool is_mlir = invocation->arguments.emit == EMIT_MLIR;
  Text text = text_create(invocation->arena);
  for (int index = 0; index < program->kernels.count; index++) {
    const KernelCode *kernel = &program->kernels.items[index];
    const char *code =
        is_mlir ? kernel->mlir
                : kernel_llvm_text(invocation->arena, invocation->diagnostics, program->target, kernel);
    if (code == NULL) return false;
    if (index > 0) text_print(&text, "\n%s -----\n\n", is_mlir ? "//" : ";");
    text_append(&text, code, strlen(code));
  }
  return write_text(invocation, &text);
}

static bool emit_ptx(const Invocation *invocation, const Source *source) {
  const Program *program = compile_program(invocation, source, cache_folder(invocation));
  if (program == NULL) return false;
  Text text = text_create(invocation->arena);
  text_print(&text, "%s", program_ptx(invocation->arena, program));
  return write_text(invocation, &text);
}

static bool print_report(const Invocation *invocation, FILE *stream, const StapesHeader *image) {
  const Arguments *arguments = &invocation->arguments;
  if (!arguments->inference)
    return print_program_report(stream, image, arguments->json, invocation->diagnostics);
  print_inference_report(stream, image, arguments->json);
  return true;
}

static bool show_plan(const Invocation *invocation, const Source *source) {
  Plan plan = {source->spec, source->buckets, source->rows, lower_to_schedule(invocation, source)};
  const Program *program = program_of(invocation, source, plan.schedule);
  if (program == NULL || (invocation->arguments.output != NULL && !write_page(invocation, &plan)) ||
      !print_report(invocation, stdout, program->image))
    return false;
  if (!invocation->arguments.json) print_layer_table(invocation->arena, &plan);
  return true;
}

static bool link_output(const Invocation *invocation, const Spec *spec, const Program *program,
                        const char *runtime) {
  const Arguments *arguments = &invocation->arguments;
  Arena *arena = invocation->arena;
  if (arguments->bundle != NULL) return link_bundle(invocation, spec, program, runtime);
  if (arguments->emit == EMIT_PROGRAM)
    return link_with_weights(invocation, spec, program, runtime, arguments->output, link_executable);
  if (!make_folders(arena, arguments->output))
    return report_error(invocation->diagnostics, (Location){arguments->output, 0}, "cannot be made: %s",
                        strerror(errno));
  return link_library(arena, invocation->diagnostics, program, runtime, arguments->output, arguments->name);
}

static bool compile_and_link(const Invocation *invocation, const Source *source) {
  const Arguments *arguments = &invocation->arguments;
  Diagnostics *diagnostics = invocation->diagnostics;
  if (!check_folder_weights(invocation, source->spec)) return false;
  const char *runtime = runtime_folder(invocation), *cache = cache_folder(invocation);
  Program *program = runtime == NULL ? NULL : compile_program(invocation, source, cache);
  if (program == NULL) return false;
  if (program->target->capability > 0)
    attach_cuda_module(invocation->arena, diagnostics, program, arguments->device.architectures.items,
                       arguments->device.architectures.count, cache);
  if (!link_output(invocation, source->spec, program, runtime)) return false;
  return arguments->command == RUN_TEST ||
         print_report(invocation, arguments->json ? stdout : stderr, program->image);
}

// Converted weights wait under another name, so that a compile that fails leaves the old program its own.
static bool emit_program(const Invocation *invocation, const Source *source) {
  const char *output = invocation->arguments.output;
  const char *waiting = format_string(invocation->arena, "%s.%d", output, (int)getpid());
  if (!invocation->arguments.inference && !convert_pretrained(invocation, source->spec, waiting))
    return false;
  return settle_pretrained(invocation, waiting, compile_and_link(invocation, source) ? output : NULL);
}

// `stapes test` only decodes, which compiles in a fraction of the time and needs no memory for training.
static void keep_only_decoding(Module *module) {
  const Entry *first = find_entry(module, "decode", -1);  // Only the searches' steps follow it.
  module->entries.count -= (int)(first - module->entries.items);
  memmove(module->entries.items, first, sizeof *first * (size_t)module->entries.count);
}

bool compile_spec(const Invocation *invocation, const Spec *spec) {
  const Arguments *arguments = &invocation->arguments;
  Shipping shipping = {larger(1, arguments->batch_size),
                       arguments->device.target->capability == 0 && arguments->emit != EMIT_STABLEHLO};
  const Model *model = arguments->inference
                           ? build_inference_model(invocation->arena, invocation->diagnostics, spec, shipping)
                           : build_model(invocation->arena, invocation->diagnostics, spec);
  if (model == NULL) return false;
  if (arguments->command == RUN_TEST) keep_only_decoding(model->module);
  if (arguments->emit == EMIT_MODEL)
    return (!arguments->streaming ||
            add_streaming_entry(model->module, &spec->model, arguments->chunk_seconds, &(Attachment){0})) &&
           emit_module(invocation, model->module);

  Source source;
  if (!prepare_source(invocation, spec, model, &source)) return false;
  if (arguments->emit == EMIT_STABLEHLO) return emit_stablehlo(invocation, &source);
  if (arguments->emit == EMIT_IR)
    return lower_module(invocation, &source, &(PassOptions){0}) && emit_module(invocation, model->module);
  if (arguments->emit == EMIT_SCHEDULE) {
    const Schedule *schedule = lower_to_schedule(invocation, &source);
    return schedule != NULL && emit_schedule(invocation, schedule);
  }
  if (arguments->command == RUN_PLAN) return show_plan(invocation, &source);
  if (is_linked(arguments->emit)) return emit_program(invocation, &source);
  if (arguments->emit == EMIT_PTX) return emit_ptx(invocation, &source);

  const Program *program = lower_to_program(invocation, &source);
  return program != NULL && emit_kernels(invocation, program);
}

bool run_compile(const Invocation *invocation) {
  const char *weights = invocation->arguments.weights;
  if (weights != NULL && !check_weight_file(invocation, weights)) return false;
  const Spec *spec = load_spec(invocation);
  return spec != NULL && compile_spec(invocation, spec);
}
