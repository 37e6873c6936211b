// Convolutions and pooling of [batch, frames, channels], or of [batch, frames, bins, channels].
#pragma once

#include "models/network.h"

// How the taps of a convolution along time meet the frames. The stride or the dilation is 1.
typedef struct {
  int taps, stride, dilation;
  ConvPadding padding;
} TimeWindow;

// These three add a bias.
Node *pointwise_convolution(const Layer *parent, const char *name, Node *input, int64_t filters);
Node *time_convolution(const Layer *parent, const char *name, Node *input, int64_t filters,
                       TimeWindow window);
// Depthwise, then pointwise.
Node *separable_convolution(const Layer *parent, const char *name, Node *input, int64_t filters,
                            TimeWindow window);

// `kernel` is [taps, m, n], where m n is the number of channels. It adds no bias.
Node *depthwise_convolution(Builder *builder, Node *input, Node *kernel, TimeWindow window);

// Along as many axes as `input` has between its batch and its channels. It leaves the stage's norm and
// activation to the caller.
Node *stage_convolution(const Layer *parent, const char *name, Node *input, const ConvStageSpec *stage);

// Along time and frequency, with `same` padding.
Node *max_pool(Builder *builder, Node *input, Extent window, Extent stride);
