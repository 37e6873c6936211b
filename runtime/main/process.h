// What both kinds of program do around a command: its options, the signals that stop it, and its exit status.
#pragma once

#include <signal.h>
#include <stdatomic.h>

#include "runtime/core/stapes.h"
#include "runtime/main/command_line.h"

enum { EXIT_USAGE = 2, EXIT_BY_SIGNAL = 128 };

typedef struct {
  const StapesHeader *image;
  const StapesKernel *kernels;
  bool is_for_inference;
  bool (*run)(const StapesHeader *image, const StapesKernel *kernels, const ProgramArguments *arguments,
              FILE *output, Diagnostics *diagnostics);
} Executable;

// Returns an exit status, or EXIT_BY_SIGNAL plus the signal that stopped the command.
int run_executable(Executable executable, int count, char *const *words, FILE *output, FILE *messages);

// For `main` to return. Dying of a signal, once the work is saved, lets a shell stop the script around us.
int exit_status(int status);

// 0, or the signal that has been caught.
extern atomic_int stop_signal;

typedef struct {
  struct sigaction actions[3];
} SignalHandlers;

// SIGINT, SIGTERM and SIGHUP, with sigaction's flags. A signal that the parent had us ignore stays ignored.
SignalHandlers catch_stop_signals(int flags);
void restore_signals(const SignalHandlers *before);

// Whether those signals end a system call that waits, or let it go on.
void let_signals_interrupt(bool interrupts);
