// `stapes compile --emit stablehlo`.
#pragma once

#include "cli/compile.h"

bool emit_stablehlo(const Invocation *invocation, const Source *source);
