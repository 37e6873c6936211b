// Finds races and uninitialised reads from two stamps per byte: its last write, and a read of it.
//
// A stamp is a time and a lane. The clock advances whenever another warp starts running and at each warp
// barrier, so the time alone tells whether the access came from an earlier launch, another block, this block
// before its last barrier, another warp since then, or this warp. Of several reads, the stamp keeps one that
// races with every access that any of them would race with.
#pragma once

#include "tests/gpu/ptx/machine.h"

// What a stamp's low bits hold, if not a lane.
enum { SEVERAL_LANES = LANES, ATOMICALLY, CLOCK_TICK = 2 * LANES };

// The writer of a byte that a cp.async may still be filling.
#define STAMP_OF_PENDING_COPY 0xFFFFFFFFU

typedef enum { READ, READ_WITHOUT_COHERENCE, WRITE, UPDATE } Access;

// An access by one lane, to global memory or, with no other block to race with, to shared memory.
typedef struct {
  Times times;
  Stamp oldest_write;  // Bytes with an earlier writer are uninitialised.
  Stamp stamp;
} Accessor;

static inline bool by_another_block(const Times *times, Stamp stamp) {
  return stamp - times->launch < times->block - times->launch;
}

static inline bool by_another_warp(const Times *times, Stamp stamp) {
  return stamp - times->phase < times->turn - times->phase;
}

static inline bool races_with(const Accessor *accessor, Stamp stamp) {
  const Times *times = &accessor->times;
  return (int)by_another_block(times, stamp) | by_another_warp(times, stamp) |
         ((stamp >= times->now) & (stamp != accessor->stamp));
}

static inline Stamp stamp_to_keep(const Accessor *accessor, Stamp old) {
  if (!races_with(accessor, old)) return accessor->stamp;
  return old >= accessor->times.now ? accessor->times.now + SEVERAL_LANES : old;
}

static inline bool stamps_are_alike(const Stamp *stamps, int count) {
  if (count == 1) return true;
  uint64_t pair = stamps[0] * 0x100000001ULL, differences = 0;
  for (int index = 0; index < count / 2; index++) differences |= ((const uint64_t *)stamps)[index] ^ pair;
  return differences == 0;
}

// Whether a read may treat the writers as alike because none of them can be a fault: all wrote before the
// launch, or before this block's last barrier. It spares a vector load of separately stored words.
static inline bool writes_are_settled(const Accessor *accessor, Access access, const Stamp *writers,
                                      int count) {
  typedef Stamp Four __attribute__((vector_size(4 * sizeof(Stamp)), aligned(sizeof(Stamp))));
  if (count < 4 || access == WRITE || access == UPDATE) return false;
  const Times *times = &accessor->times;
  Stamp before_launch = times->launch - accessor->oldest_write;
  Stamp before_barrier = access == READ ? times->phase - times->block : 0;
  Four settled = ~(Four){0};
  for (int index = 0; index < count / 4; index++) {
    Four stamps = ((const Four *)writers)[index];
    settled &=
        (Four)((stamps - accessor->oldest_write < before_launch) | (stamps - times->block < before_barrier));
  }
  return (settled[0] & settled[1] & settled[2] & settled[3]) != 0;
}

static inline void set_stamps(Stamp *stamps, int count, Stamp stamp) {
  for (int index = 0; index < count; index++) stamps[index] = stamp;
}

typedef enum { FINE, UNINITIALISED, RACES_WITH_WRITE, RACES_WITH_READ, STALE } Verdict;

// Judges and records an access to `count` bytes whose stamps are alike. `same_value` excuses a write from
// racing with an earlier write of the same bytes, since their order cannot matter.
static inline __attribute__((always_inline)) Verdict record_access(const Accessor *accessor, Access access,
                                                                   Stamp *writers, Stamp *readers, int count,
                                                                   bool same_value) {
  Stamp writer = writers[0], reader = readers[0];
  if (access != WRITE && writer < accessor->oldest_write) return UNINITIALISED;
  if (access == READ_WITHOUT_COHERENCE && writer >= accessor->times.launch) return STALE;
  bool excused =
      access == UPDATE ? writer % CLOCK_TICK == ATOMICALLY : same_value && writer != STAMP_OF_PENDING_COPY;
  if (writer >= accessor->times.launch && races_with(accessor, writer) && !excused) return RACES_WITH_WRITE;
  if (access == WRITE || access == UPDATE) {
    if (races_with(accessor, reader)) return RACES_WITH_READ;
    bool keeps_old = access == UPDATE && races_with(accessor, writer);
    if (!keeps_old)
      set_stamps(writers, count, access == UPDATE ? accessor->times.now + ATOMICALLY : accessor->stamp);
  } else {
    Stamp kept = stamp_to_keep(accessor, reader);
    if (kept != reader) set_stamps(readers, count, kept);
  }
  return FINE;
}
