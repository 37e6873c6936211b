// Links the libraries of two models, `speech` and `live`, and runs two recognizers of each at once on the
// 16-bit samples of standard input. Prints each one's text, and how often the process allocated meanwhile.
#include <live.h>
#include <math.h>
#include <pthread.h>
#include <speech.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SAMPLES = 1 << 20, JOB_COUNT = 4, TEXT_BYTES = 4096 };

static atomic_int allocations;

// These stand in for glibc's, so they also see what it allocates for others.
#define COUNTED(name, real, parameters, arguments) \
  void *real parameters;                           \
  void *name parameters {                          \
    allocations++;                                 \
    return real arguments;                         \
  }
COUNTED(malloc, __libc_malloc, (size_t size), (size))
COUNTED(calloc, __libc_calloc, (size_t nmemb, size_t size), (nmemb, size))
COUNTED(realloc, __libc_realloc, (void *ptr, size_t size), (ptr, size))
COUNTED(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))

static float samples[MOST_SAMPLES];
static size_t sample_count;
static pthread_barrier_t barrier;

typedef struct {
  speech_recognizer *speech;
  live_recognizer *live;
  char text[TEXT_BYTES];
} Job;

static void keep(Job *job, const char *text) { strncat(job->text, text, TEXT_BYTES - 1 - strlen(job->text)); }

// A failed call comes first, and must leave nothing behind.
static void *work(void *argument) {
  Job *job = argument;
  StapesTranscript piece;
  StapesError error;
  pthread_barrier_wait(&barrier);
  if (job->speech != NULL) {
    if (speech_feed(job->speech, (float[]){0, NAN}, 2, &piece, &error) == STAPES_OK) keep(job, "took NaN");
    keep(job,
         speech_transcribe(job->speech, samples, sample_count, &piece, &error) ? error.message : piece.text);
  } else {
    StapesRecording queued[] = {{samples, sample_count}, {samples, sample_count / 2}};
    if (live_queue(job->live, queued, 2, &error) || live_next(job->live, &piece, &error))
      keep(job, error.message);
    for (size_t first = 0; first < sample_count; first += 100) {
      size_t count = sample_count - first < 100 ? sample_count - first : 100;
      keep(job, live_feed(job->live, samples + first, count, &piece, &error) ? error.message : piece.text);
    }
    keep(job, live_finish(job->live, &piece, &error) ? error.message : piece.text);
    if (live_hypothesis(job->live, 0, &piece, &error) != STAPES_OK) keep(job, error.message);
  }
  pthread_barrier_wait(&barrier);
  return NULL;
}

int main(void) {
  for (int16_t sample; sample_count < MOST_SAMPLES && fread(&sample, sizeof sample, 1, stdin) == 1;)
    samples[sample_count++] = (float)sample / 32768;
  static Job jobs[JOB_COUNT];
  pthread_t threads[JOB_COUNT];
  pthread_barrier_init(&barrier, NULL, JOB_COUNT + 1);
  for (int index = 0; index < JOB_COUNT; index++) {
    StapesRecognizerOptions options = {.threads = 1 + index % 2, .beam = index % 2 == 0 ? 1 : 3};
    StapesError error = {"no thread"};
    StapesStatus status = index < 2 ? speech_open(&options, &jobs[index].speech, &error)
                                    : live_open(&options, &jobs[index].live, &error);
    if (status != STAPES_OK || pthread_create(&threads[index], NULL, work, &jobs[index]) != 0)
      return puts(error.message), EXIT_FAILURE;
  }
  int opening = atomic_exchange(&allocations, 0);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  int running = allocations;
  for (int index = 0; index < JOB_COUNT; index++) {
    pthread_join(threads[index], NULL);
    speech_close(jobs[index].speech);
    live_close(jobs[index].live);
    puts(jobs[index].text);
  }
  printf("%s allocations to open, %d to run\n", opening > 0 ? "some" : "no", running);
  return EXIT_SUCCESS;
}
