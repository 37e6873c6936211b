#include "runtime/replicas/siblings.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { INTEGERS_AT_ONCE = 4096, EXIT_BY_SIGNAL = 128 };

struct Siblings {
  pthread_barrier_t barrier;
  int count;
  uint64_t slots[][INTEGERS_AT_ONCE];
};

void siblings_add_integers(Siblings *siblings, int index, uint64_t *values, int64_t count) {
  for (int64_t done = 0; done < count; done += INTEGERS_AT_ONCE) {
    int64_t piece = count - done < INTEGERS_AT_ONCE ? count - done : INTEGERS_AT_ONCE;
    memcpy(siblings->slots[index], values + done, (size_t)piece * sizeof *values);
    pthread_barrier_wait(&siblings->barrier);
    for (int other = 0; other < siblings->count; other++)
      for (int64_t at = 0; other != index && at < piece; at++)
        values[done + at] += siblings->slots[other][at];
    pthread_barrier_wait(&siblings->barrier);
  }
}

typedef struct {
  pid_t *children;  // 0 for one that has ended.
  int count, living;
  bool has_failed, is_ending;
  atomic_int *stop_signal;
  Diagnostics *diagnostics;
} Family;

static void signal_children(const Family *family, int number) {
  for (int index = 0; index < family->count; index++)
    if (family->children[index] > 0) kill(family->children[index], number);
}

static void end_children(Family *family) {
  family->is_ending = true;
  signal_children(family, SIGKILL);
}

// A child that exits has said why. One that is stopped before training begins dies of the signal itself.
static void judge_child(Family *family, int index, int status) {
  int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (code > EXIT_BY_SIGNAL) *family->stop_signal = code - EXIT_BY_SIGNAL;
  if (family->is_ending || (number == 0 && (code == 0 || code > EXIT_BY_SIGNAL))) return;
  family->has_failed = number == 0 || number != *family->stop_signal;
  if (family->has_failed && number != 0)
    report_error(family->diagnostics, NOWHERE,
                 "replica %d died of signal %d (%s), so the job ends; the last checkpoint is kept", index,
                 number, strsignal(number));
  end_children(family);
}

static void watch_children(Family *family, const sigset_t *signals) {
  while (family->living > 0) {
    int number = sigwaitinfo(signals, NULL);
    if (number > 0 && number != SIGCHLD) {
      *family->stop_signal = number;
      signal_children(family, number);
    }
    for (int index = 0, status = 0; index < family->count; index++) {
      if (family->children[index] <= 0 || waitpid(family->children[index], &status, WNOHANG) <= 0) continue;
      family->children[index] = 0;
      family->living--;
      judge_child(family, index, status);
    }
  }
}

// A signal that our parent had us ignore stays ignored.
static sigset_t watched_signals(void) {
  static const int stops[] = {SIGINT, SIGTERM, SIGHUP};
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  signal(SIGCHLD, SIG_DFL);
  for (int index = 0; index < COUNT_OF(stops); index++) {
    struct sigaction action;
    if (sigaction(stops[index], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset(&signals, stops[index]);
  }
  return signals;
}

static Siblings *share_page(int count, size_t bytes) {
  Siblings *siblings = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (siblings == MAP_FAILED) exit_out_of_memory(bytes);
  siblings->count = count;
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&siblings->barrier, &attributes, (unsigned)count);
  return siblings;
}

bool run_siblings(int count, SiblingWork *work, void *context, atomic_int *stop_signal,
                  Diagnostics *diagnostics) {
  size_t bytes = sizeof(Siblings) + (size_t)count * sizeof(uint64_t[INTEGERS_AT_ONCE]);
  Siblings *siblings = share_page(count, bytes);
  Arena *arena = arena_create();
  Family family = {NEW_ARRAY(arena, pid_t, count), count, .stop_signal = stop_signal,
                   .diagnostics = diagnostics};
  sigset_t signals = watched_signals(), before;
  sigprocmask(SIG_BLOCK, &signals, &before);
  fflush(NULL);
  pid_t parent = getpid();
  for (int index = 0; index < count && !family.has_failed; index++) {
    pid_t child = family.children[index] = fork();
    family.living += child > 0;
    if (child < 0) {
      family.has_failed =
          !report_error(diagnostics, NOWHERE, "cannot start replica %d: %s", index, strerror(errno));
      end_children(&family);
    }
    if (child != 0) continue;
    sigprocmask(SIG_SETMASK, &before, NULL);
    bool succeeded =
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && work(siblings, index, context);
    fflush(NULL);
    _exit(!succeeded ? EXIT_FAILURE : *stop_signal != 0 ? EXIT_BY_SIGNAL + *stop_signal : EXIT_SUCCESS);
  }
  watch_children(&family, &signals);
  sigprocmask(SIG_SETMASK, &before, NULL);
  munmap(siblings, bytes);
  arena_destroy(arena);
  return !family.has_failed;
}
