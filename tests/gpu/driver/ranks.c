#include "tests/gpu/driver/ranks.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

bool create_meeting(char *name, int room) {
  int file = memfd_create("stand-in NCCL", MFD_CLOEXEC);
  snprintf(name, (size_t)room, "/proc/%d/fd/%d", getpid(), file);
  return file >= 0 && ftruncate(file, sizeof(Meeting)) == 0;
}

Meeting *open_meeting(const char *name) {
  int file = open(name, O_RDWR | O_CLOEXEC);
  if (file < 0) return NULL;
  Meeting *meeting = mmap(NULL, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return meeting != MAP_FAILED ? meeting : NULL;
}

void close_meeting(Meeting *meeting) { munmap(meeting, sizeof *meeting); }

void meet(Ranks *ranks) {
  atomic_uint *arrivals = &ranks->meeting->arrivals;
  ranks->awaited_arrivals += (unsigned)ranks->count;
  unsigned seen = ++*arrivals;
  if (seen == ranks->awaited_arrivals) syscall(SYS_futex, arrivals, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
  for (; seen < ranks->awaited_arrivals; seen = *arrivals)
    syscall(SYS_futex, arrivals, FUTEX_WAIT, seen, NULL, NULL, 0);
}
