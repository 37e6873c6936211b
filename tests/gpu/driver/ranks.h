// Where the processes of one stand-in NCCL communicator meet: memory that they share.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANKS = 16, SLOT_BYTES = 1 << 16 };

// What every rank must agree on, for one call.
typedef struct {
  int64_t call;  // How many calls on the communicator came before it.
  int64_t count;
  int64_t is_broadcast, type, root, is_captured;
  int64_t place_in_group;  // From 1; 0 outside any.
} Signature;

typedef struct {
  atomic_int is_taken;
  int rank_count, device;
  Signature signature;
  unsigned char bytes[SLOT_BYTES];
} RankSlot;

typedef struct {
  atomic_uint arrivals;
  RankSlot slots[MAX_RANKS];
} Meeting;

typedef struct {
  Meeting *meeting;
  int rank, count;
  unsigned awaited_arrivals;
} Ranks;

// Writes a name by which other processes find the meeting, for as long as this one lives.
bool create_meeting(char *name, int room);
// NULL if there is none of that name.
Meeting *open_meeting(const char *name);
void close_meeting(Meeting *meeting);

// Waits for all ranks, and like NCCL for ever if one does not come.
void meet(Ranks *ranks);
