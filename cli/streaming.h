// --streaming: chooses the chunk, or says in the config's terms why the model cannot stream.
#pragma once

#include "codegen/codegen.h"
#include "frontend/spec.h"

// Adds the entry point `stream`, derived from `decode`, and makes the attachment that its frame source reads.
// `chunk_seconds` is 0 for the default. Call it before any pass.
bool add_streaming_entry(Module *module, const ModelSpec *spec, double chunk_seconds, Attachment *layout);
