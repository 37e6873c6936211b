// A call that fails returns a status, and writes the reason into the caller's StapesError.
#pragma once

typedef enum {
  STAPES_OK,
  STAPES_INVALID_ARGUMENT,
  STAPES_INVALID_PROGRAM,
  STAPES_UNAVAILABLE,  // This machine lacks the instructions, the device or the threads.
  STAPES_OUT_OF_MEMORY,
  STAPES_DEVICE_FAILED,  // A call to the GPU's driver did. All that is left to do is to close or unload.
} StapesStatus;

typedef struct {
  char message[512];
} StapesError;
