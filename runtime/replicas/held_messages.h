// Replicas mostly have the same things to say, so all but one keep their messages to themselves.
#pragma once

#include "base/diagnostics.h"

typedef struct {
  Diagnostics *diagnostics;  // NULL if nothing is held.
  FILE *shown;               // Where its messages went before.
  char *text;
  size_t length;
} HeldMessages;

// `held` must stay where it is until it is released.
void hold_messages(HeldMessages *held, Diagnostics *diagnostics);
void release_messages(HeldMessages *held);

void forget_held_messages(HeldMessages *held);
// Prints the errors among them, each after the replica's name, and forgets all.
void show_held_errors(HeldMessages *held, int replica);

// As in "replica 3 on node7".
typedef struct {
  char text[96];
} ReplicaName;

ReplicaName name_replica(int replica);
