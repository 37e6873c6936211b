#include "models/audio/tables.h"

#include <complex.h>
#include <math.h>

const float *hann_window(Arena *arena, int length) {
  float *window = NEW_ARRAY(arena, float, length);
  int period = length - length % 2;  // TensorFlow's window of odd length is symmetric.
  for (int index = 0; index < length; index++)
    window[index] = period == 0 ? 1 : (float)(0.5 - 0.5 * cos(2 * M_PI * index / period));
  return window;
}

static double mel_of(double hertz) { return 1127 * log1p(hertz / 700); }

// Triangles that are linear in mel and peak at 1. The bin at 0 Hz has no weight.
const float *mel_filters(Arena *arena, const SpeechSpec *spec) {
  int bins = spectrum_bins(spec), filters = spec->num_feature_bins;
  float *weights = NEW_ARRAY(arena, float, (size_t)bins *filters);
  double lowest = mel_of(spec->lower_edge_hertz);
  double spacing = (mel_of(spec->upper_edge_hertz) - lowest) / (filters + 1);
  for (int bin = 1; bin < bins; bin++) {
    double place = (mel_of(spec->sample_rate / 2.0 * bin / (bins - 1)) - lowest) / spacing;
    for (int filter = 0; filter < filters; filter++)
      weights[(size_t)bin * filters + filter] = (float)fmax(0, 1 - fabs(place - (filter + 1)));
  }
  return weights;
}

// Slaney's scale is linear up to 1 kHz, which is 15, and then takes 27 steps to 6.4 kHz.
static double slaney_mel_of(double hertz) {
  return hertz < 1000 ? 15 * hertz / 1000 : 15 + 27 * log(hertz / 1000) / log(6.4);
}

static double hertz_of_slaney_mel(double mel) {
  return mel < 15 ? 1000 * mel / 15 : 1000 * pow(6.4, (mel - 15) / 27);
}

// Triangles that are linear in hertz and have an area of 1, as librosa's.
const float *slaney_filters(Arena *arena, const SpeechSpec *spec) {
  int bins = spectrum_bins(spec), filters = spec->num_feature_bins;
  float *weights = NEW_ARRAY(arena, float, (size_t)bins *filters);
  double lowest = slaney_mel_of(spec->lower_edge_hertz);
  double spacing = (slaney_mel_of(spec->upper_edge_hertz) - lowest) / (filters + 1);
  for (int filter = 0; filter < filters; filter++) {
    double left = hertz_of_slaney_mel(lowest + spacing * filter);
    double peak = hertz_of_slaney_mel(lowest + spacing * (filter + 1));
    double right = hertz_of_slaney_mel(lowest + spacing * (filter + 2));
    for (int bin = 0; bin < bins; bin++) {
      double hertz = (double)spec->sample_rate * bin / spec->nfft;
      double height = fmin((hertz - left) / (peak - left), (right - hertz) / (right - peak));
      weights[(size_t)bin * filters + filter] = (float)(fmax(0, height) * 2 / (right - left));
    }
  }
  return weights;
}

// |H| at the angle `frequency`, for Slaney's fourth-order gammatone filter with poles at radius e^(+-i
// angle).
static double gammatone_response(double frequency, double radius, double angle) {
  const double zero_slopes[] = {M_SQRT2 + 1, -M_SQRT2 - 1, M_SQRT2 - 1, 1 - M_SQRT2};
  double complex z = cexp(I * frequency), pole = radius * cexp(I * angle);
  double response = pow(cabs((z - pole) * (z - conj(pole))), -4);
  for (int index = 0; index < COUNT_OF(zero_slopes); index++)
    response *= cabs(z - radius * (cos(angle) + zero_slopes[index] * sin(angle)));
  return response;
}

// The centres are evenly spaced on Glasberg and Moore's ERB scale, and each filter has a gain of 1 at its
// own.
const float *gammatone_filters(Arena *arena, const SpeechSpec *spec) {
  const double ear_quality = 9.26449, least_bandwidth = 24.7, shift = ear_quality * least_bandwidth;
  int bins = spectrum_bins(spec), filters = spec->num_feature_bins;
  float *weights = NEW_ARRAY(arena, float, (size_t)bins *filters);
  // TensorFlowASR cuts the edges to whole hertz.
  double low = floor(spec->lower_edge_hertz) + shift, high = floor(spec->upper_edge_hertz) + shift;
  for (int filter = 0; filter < filters; filter++) {
    double center = high * pow(low / high, (double)(filters - filter) / filters) - shift;
    double angle = 2 * M_PI * center / spec->sample_rate;
    double radius = exp(-2 * M_PI * 1.019 * (center / ear_quality + least_bandwidth) / spec->sample_rate);
    double gain = gammatone_response(angle, radius, angle);
    for (int bin = 0; bin < bins; bin++)
      weights[(size_t)bin * filters + filter] =
          (float)(gammatone_response(2 * M_PI * bin / spec->nfft, radius, angle) / gain);
  }
  return weights;
}

const float *cosine_transform(Arena *arena, int size) {
  float *matrix = NEW_ARRAY(arena, float, (size_t)size *size);
  for (int input = 0; input < size; input++)
    for (int output = 0; output < size; output++)
      matrix[(size_t)input * size + output] =
          (float)(sqrt(2.0 / size) * cos(M_PI * output * (input + 0.5) / size));
  return matrix;
}
