/* Dense layers and convolutions in float. */
#ifndef CIRCLEOPT_LAYERS_F32_H
#define CIRCLEOPT_LAYERS_F32_H

#include "float_lanes.h"
#include "matvec_f32.h"
#include "window.h"

/* A dense layer has no window, and one group. The arrays of each group are padded to a multiple of four outputs. */
typedef struct {
  co_window window;
  int32_t outputs; /* Of one group. */
  int32_t depth;   /* The weights of one output. */
  const float* weights;
  const float* bias;
  int32_t clamps; /* Whether there is an activation. */
  float low;
  float high;
} co_f32_layer;

CO_INLINE void co_finish_f32(const co_f32_layer* layer, const float* sums, float* output) {
  const int32_t outputs = layer->outputs, clamps = layer->clamps;
  const float low = layer->low, high = layer->high;
  for (int32_t i = 0; i < outputs; i += CO_FLOATS) {
    const co_floats sum = co_floats_load(sums + i);
    co_floats_store_part(output + i, clamps ? co_floats_clamp(sum, low, high) : sum, outputs - i);
  }
}

CO_INLINE void co_vector_f32(const co_f32_layer* layer, int32_t group, const float* x, float* output, float* sums) {
  const int32_t rows = co_padded(layer->outputs);
  co_matvec_f32(layer->weights + group * rows * layer->depth, rows, layer->depth, x, layer->bias + group * rows, sums);
  co_finish_f32(layer, sums, output);
}

static inline void co_dense_f32(const co_f32_layer* layer, const float* input, float* output, int32_t rows,
                                void* scratch) {
  for (int32_t row = 0; row < rows; ++row)
    co_vector_f32(layer, 0, input + row * layer->depth, output + row * layer->outputs, (float*)scratch);
}

static inline void co_conv_f32(const co_f32_layer* layer, const float* image, float* output, int32_t first,
                               int32_t pixels, void* scratch) {
  float* const sums = (float*)scratch;
  for (int32_t pixel = first; pixel < first + pixels; ++pixel) {
    for (int32_t group = 0; group < layer->window.groups; ++group, output += layer->outputs) {
      const void* patch = co_patch(&layer->window, image, 4, pixel, group, 0, sums + co_padded(layer->outputs));
      co_vector_f32(layer, group, (const float*)patch, output, sums);
    }
  }
}

/* The weights are [depth, padded outputs], where the depth is the number of taps. The scratch memory starts with a
 * pointer for each tap, in 8 bytes on any machine. */
static inline void co_depthwise_f32(const co_f32_layer* layer, const float* image, float* output, int32_t first,
                                    int32_t pixels, void* scratch) {
  const int32_t outputs = layer->outputs, padded = co_padded(outputs), copies = outputs / layer->window.channels;
  const void** const taps = (const void**)scratch;
  float* const sums = (float*)scratch + 2 * layer->depth;
  for (int32_t pixel = first; pixel < first + pixels; ++pixel, output += outputs) {
    co_list_taps(&layer->window, image, 4, co_place_of(&layer->window, pixel), NULL, taps);
    memcpy(sums, layer->bias, (size_t)padded * sizeof(float));
    for (int32_t tap = 0; tap < layer->depth; ++tap) {
      const float *x = (const float*)taps[tap], *weights = layer->weights + tap * padded;
      if (!x) continue;
      if (copies > 1) {
        for (int32_t i = 0; i < outputs; ++i) sums[i] += x[i / copies] * weights[i];
        continue;
      }
      for (int32_t i = 0; i < outputs; i += CO_FLOATS) {
        const co_floats product = co_floats_load_part(x + i, outputs - i) * co_floats_load(weights + i);
        co_floats_store(sums + i, co_floats_load(sums + i) + product);
      }
    }
    co_finish_f32(layer, sums, output);
  }
}

#endif
