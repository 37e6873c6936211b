// The soname and the Debian package of each library that a program opens when it needs it. The doctor
// and bundles go by these too, and cmake/packages.cmake names the same packages.
#pragma once

#define SNDFILE_LIBRARY "libsndfile.so.1", "libsndfile1"
#define MPG123_LIBRARY "libmpg123.so.0", "libmpg123-0"
#define SOXR_LIBRARY "libsoxr.so.0", "libsoxr0"
#define SENTENCEPIECE_LIBRARY "libsentencepiece.so.0", "libsentencepiece0"
#define NCCL_LIBRARY "libnccl.so.2", "libnccl2"
#define MPI_LIBRARY "libmpi.so.40", "openmpi-bin"
