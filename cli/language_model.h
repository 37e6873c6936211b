// From the config's lm_config to the table that a program carries.
#pragma once

#include "cli/arpa.h"
#include "cli/commands.h"
#include "codegen/codegen.h"
#include "runtime/text/tokenizer.h"

// A LanguageTable, for a model with `label_count` outputs. The file's words are normalized as transcripts
// are.
Attachment build_language_table(Arena *arena, const ArpaModel *model, const Tokenizer *tokenizer,
                                int label_count, SearchSpec weights);

// Leaves the attachment's bytes NULL if the config names no model. Unless it is `required`, so does a file
// that is missing or binary, with a warning: an old config still trains.
bool load_language_model(const Invocation *invocation, const Spec *spec, const Tokenizer *tokenizer,
                         bool required, Attachment *attachment);
