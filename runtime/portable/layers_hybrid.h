/* Dense layers and convolutions with float activations and int8 weights. As in LiteRT, each row of a dense layer's
 * input, and each image, is rounded to 8 bits. */
#ifndef CIRCLEOPT_LAYERS_HYBRID_H
#define CIRCLEOPT_LAYERS_HYBRID_H

#include "depthwise_int.h"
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

/* Turns the sums of one group, whose arrays start at `first`, into real numbers. */
CO_OUTLINE void co_finish_hybrid(const co_hybrid_layer* layer, int32_t first, const int32_t* sums, float scale,
                                 float* output) {
  const int32_t outputs = layer->outputs;
  const float *const scales = layer->scales + first, *const bias = layer->bias + first;
  const float low = layer->low, high = layer->high;
  for (int32_t i = 0; i < outputs; i += CO_FLOATS) {
    const co_floats value = co_dequantize_sums(sums + i, scales + i, scale, bias + i);
    co_floats_store_part(output + i, co_floats_clamp(value, low, high), outputs - i);
  }
}

static inline void co_vector_hybrid(const co_hybrid_layer* layer, int32_t group, const int16_t* x, float scale,
                                    float* output, int32_t* sums) {
  const int32_t rows = co_padded(layer->outputs), first = group * rows;
  co_matvec_s16(layer->weights + first * co_padded(layer->depth), rows, layer->depth, x, NULL, sums, sums + rows);
  co_finish_hybrid(layer, first, sums, scale, output);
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
  int16_t* const rounded = (int16_t*)scratch;
  const int32_t size = co_image_size(&layer->window);
  const float scale = co_round_to_8_bits(layer->rounding, image, size, rounded);
  co_depthwise_int filter = co_start_depthwise(&layer->window, rounded, 2, 0, layer->outputs, layer->weights, NULL,
                                               rounded + co_padded(size));
  for (int32_t pixel = first; pixel < first + pixels; ++pixel, output += layer->outputs) {
    co_depthwise_pixel(&filter, pixel);
    co_finish_hybrid(layer, 0, filter.sums, scale, output);
  }
}

#endif
