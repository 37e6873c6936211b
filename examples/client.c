// Transcribes standard input as it comes, through a library that stapes compiled, and prints each word with
// its times. The input is 16-bit mono samples at the model's rate.
//
//   stapes compile CONFIG --weights FILE --emit library -o speech
//   export PKG_CONFIG_PATH=speech/lib/pkgconfig LD_LIBRARY_PATH=speech/lib
//   cc client.c $(pkg-config --cflags --libs speech) -o client
//   sox recording.flac -t raw -e signed -b 16 -c 1 -r 16000 - | ./client
#include <speech.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIECE_SAMPLES = 800 };

static void print_words(const StapesTranscript *transcript) {
  for (int32_t index = 0; index < transcript->word_count; index++) {
    const StapesWord *word = &transcript->words[index];
    printf("%.3f\t%.3f\t%.2f\t%s\n", word->start, word->end, word->confidence, word->text);
  }
  fflush(stdout);
}

int main(void) {
  speech_recognizer *recognizer = NULL;
  StapesTranscript transcript;
  StapesError error;
  StapesStatus status = speech_open(NULL, &recognizer, &error);
  for (size_t count = 1; status == STAPES_OK && count > 0;) {
    int16_t integers[PIECE_SAMPLES];
    float samples[PIECE_SAMPLES];
    count = fread(integers, sizeof *integers, PIECE_SAMPLES, stdin);
    for (size_t index = 0; index < count; index++) samples[index] = (float)integers[index] / 32768;
    status = count > 0 ? speech_feed(recognizer, samples, count, &transcript, &error)
                       : speech_finish(recognizer, &transcript, &error);
    print_words(&transcript);
  }
  speech_close(recognizer);
  if (status != STAPES_OK) fprintf(stderr, "error: %s\n", error.message);
  return status == STAPES_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
