// The attachment from which a Whisper program learns how to generate.
#pragma once

#include "codegen/codegen.h"
#include "models/model.h"

Attachment describe_whisper(Arena *arena, const Spec *spec, const Model *model);
