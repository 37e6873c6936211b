#include "cli/checkpoint_fit.h"

#include "cli/attachments.h"
#include "cli/vocabulary.h"
#include "runtime/checkpoints/provenance.h"

CheckpointDifferences compare_checkpoint(const Invocation *invocation, const Spec *spec, const char *path) {
  Arena *arena = invocation->arena;
  Invocation silent = *invocation;
  silent.diagnostics = &(Diagnostics){0};
  Recognizer recognizer = {arena, .diagnostics = silent.diagnostics};
  Transfer transfer = {arena, &recognizer, .file = safetensors_open(arena, path, silent.diagnostics)};
  if (transfer.file == NULL) return (CheckpointDifferences){0};
  recognizer.settings.config = describe_config(arena, spec);
  recognizer.tokenizer =
      is_checkpoint(&transfer) ? open_vocabulary(&silent, spec, &(TokenizerSettings){0}) : NULL;
  CheckpointDifferences found = {recognizer.tokenizer != NULL ? vocabulary_difference(&transfer) : NULL,
                                 config_difference(&transfer, "features", false),
                                 config_difference(&transfer, "model", false)};
  tokenizer_destroy(recognizer.tokenizer);
  safetensors_close(transfer.file);
  return found;
}
