// Preloaded into whisper.cpp, which otherwise aborts on a model in f32: its convolutions take only f16
// weights. This gives them those, as a model of any other precision has.
enum { GGML_TYPE_F16 = 1, HALF_OF_THE_TAPS = 1 };

void *ggml_cast(void *context, void *tensor, int type);
void *ggml_conv_1d(void *context, void *weights, void *input, int stride, int padding, int dilation);

void *ggml_conv_1d_ph(void *context, void *weights, void *input, int stride, int dilation) {
  void *narrow = ggml_cast(context, weights, GGML_TYPE_F16);
  return ggml_conv_1d(context, narrow, input, stride, HALF_OF_THE_TAPS, dilation);
}
