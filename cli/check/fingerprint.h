// The numbers of one seeded training step on a small made-up batch, from f32 code on this machine's CPU.
#pragma once

#include "cli/check/lock.h"
#include "cli/commands.h"

// Where one of a layer's outputs is in the section: its root mean square, and then its projection.
typedef struct {
  const LockRow *row;
  int column;
} OutputPlace;

typedef struct {
  LockSection *section;
  LIST(OutputPlace) outputs;  // In the order in which they are computed.
} Fingerprint;

// This machine's. With AVX-512 it is the one for AVX2, so that all such machines get the same bits.
const Target *fingerprint_target(void);

// Fills the section that `fingerprint` has. This machine must run the target's code.
bool take_fingerprint(const Invocation *invocation, const Spec *spec, const Target *target,
                      Fingerprint *fingerprint);
