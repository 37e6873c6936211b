// `transcribe`, for both kinds of program.
#pragma once

#include "runtime/inference/transcriber.h"
#include "runtime/main/command_line.h"

// Names each file that cannot be used before it prints anything. A pipe is transcribed up to its fault.
bool transcribe_audio(const StapesHeader *image, StapesProgram *program, const ModelDescription *description,
                      const ProgramArguments *arguments, FILE *output, Diagnostics *diagnostics);
