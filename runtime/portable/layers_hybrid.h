/* Dense layers and convolutions with float activations and int8 weights. As in LiteRT, each row of a dense layer's
 * input, and each image, is rounded to 8 bits. */
#ifndef CIRCLEOPT_LAYERS_HYBRID_H
#define CIRCLEOPT_LAYERS_HYBRID_H

#include "depthwise_s16.h"
#include "hybrid.h"

/* The fields are those of co_f32_layer, with a scale for each output. */
typedef struct {
  co_window window;
  int32_t outputs;
  int32_t depth;
  const int8_t* weights;
  const float* scales;
  const float* bias;
  co_hybrid_rounding rounding;
  float low;
  float high;
} co_hybrid_layer;

CO_INLINE float co_finish_hybrid(const co_hybrid_layer* layer, int32_t row, int32_t sum, float scale) {
  const float value = (float)sum * (layer->scales[row] * scale) + layer->bias[row];
  return value < layer->low ? layer->low : value > layer->high ? layer->high : value;
}

static inline void co_vector_hybrid(const co_hybrid_layer* layer, int32_t group, const int16_t* x, float scale,
                                    float* output, int32_t* sums) {
  const int32_t rows = co_padded(layer->outputs), first = group * rows;
  co_matvec_s16(layer->weights + first * co_padded(layer->depth), rows, layer->depth, x, NULL, sums, sums + rows);
  for (int32_t i = 0; i < layer->outputs; ++i) output[i] = co_finish_hybrid(layer, first + i, sums[i], scale);
}

static inline void co_dense_hybrid(const co_hybrid_layer* layer, const float* input, float* output, int32_t rows,
                                   void* scratch) {
  int16_t* const rounded = (int16_t*)scratch;
  int32_t* const sums = (int32_t*)scratch + co_padded(layer->depth) / 2;
  for (int32_t row = 0; row < rows; ++row) {
    const float scale = co_round_to_8_bits(layer->rounding, input + row * layer->depth, layer->depth, rounded);
    co_vector_hybrid(layer, 0, rounded, scale, output + row * layer->outputs, sums);
  }
}

CO_INLINE int32_t co_image_size(const co_window* window) { return window->y.size * window->x.size * window->channels; }

static inline void co_conv_hybrid(const co_hybrid_layer* layer, const float* image, float* output, int32_t first,
                                  int32_t pixels, void* scratch) {
  int16_t* const rounded = (int16_t*)scratch;
  int32_t* const patch = (int32_t*)scratch + co_padded(co_image_size(&layer->window)) / 2;
  int32_t* const sums = patch + co_padded(layer->depth) / 2;
  const float scale = co_round_to_8_bits(layer->rounding, image, co_image_size(&layer->window), rounded);
  for (int32_t pixel = first; pixel < first + pixels; ++pixel) {
    for (int32_t group = 0; group < layer->window.groups; ++group, output += layer->outputs) {
      const int16_t* x = (const int16_t*)co_patch(&layer->window, rounded, 2, pixel, group, 0, patch);
      co_vector_hybrid(layer, group, x, scale, output, sums);
    }
  }
}

static inline void co_depthwise_hybrid(const co_hybrid_layer* layer, const float* image, float* output, int32_t first,
                                       int32_t pixels, void* scratch) {
  const int32_t outputs = layer->outputs, copies = outputs / layer->window.channels;
  const void** const taps = (const void**)scratch;
  int16_t* const rounded = (int16_t*)scratch + 4 * layer->depth;
  const float scale = co_round_to_8_bits(layer->rounding, image, co_image_size(&layer->window), rounded);
  for (int32_t pixel = first; pixel < first + pixels; ++pixel, output += outputs) {
    co_list_taps(&layer->window, rounded, 2, pixel, NULL, taps);
    for (int32_t i = 0; i < outputs; ++i) {
      const int32_t sum = co_depthwise_sum_s16(taps, layer->depth, layer->weights, outputs, i, i / copies);
      output[i] = co_finish_hybrid(layer, i, sum, scale);
    }
  }
}

#endif
