/* Dense layers and convolutions with int16 activations and int8 weights, in TFLite's arithmetic. */
#ifndef CIRCLEOPT_LAYERS_S16_H
#define CIRCLEOPT_LAYERS_S16_H

#include "depthwise_int.h"
#include "lanes.h"
#include "matvec_int.h"

/* Which function of fixed_point.h rescales a sum. TFLite's choice depends on the operator and on its bias's type. */
typedef enum { CO_REQUANTIZE, CO_REQUANTIZE_WIDE, CO_REQUANTIZE_ONCE } co_requantization;

/* The fields are those of co_s8_layer. */
typedef struct {
  co_window window;
  int32_t outputs;
  int32_t depth;
  const int8_t* weights;
  const int64_t* bias;
  const int32_t*
      narrow_bias; /* In its place, where every sum with its bias fits 32 bits and every shift is negative. */
  const int32_t* mantissas;
  const int8_t* shifts;
  co_requantization requantization;
  int32_t splits; /* A sum could overflow 32 bits, so the input's high and low bytes are multiplied apart. */
  int32_t output_zero_point;
  int32_t low;
  int32_t high;
} co_s16_layer;

CO_INLINE int16_t co_finish_wide_sum(const co_s16_layer* layer, int32_t row, int64_t sum) {
  const int32_t mantissa = layer->mantissas[row], shift = layer->shifts[row];
  int32_t scaled;
  sum += layer->bias[row];
  if (layer->requantization == CO_REQUANTIZE_WIDE) {
    scaled = co_requantize_wide(sum, mantissa, shift);
  } else if (layer->requantization == CO_REQUANTIZE_ONCE) {
    scaled = co_requantize_once(sum, mantissa, shift);
  } else {
    scaled = co_requantize(co_saturate32(sum), mantissa, shift);
  }
  return (int16_t)(co_clamp(scaled, layer->low, layer->high) + layer->output_zero_point);
}

CO_INLINE void co_finish_narrow_sums(const co_s16_layer* layer, co_requantization requantization, int32_t first,
                                     const int32_t* sums, int16_t* output) {
  const int32_t outputs = layer->outputs, low = layer->low, high = layer->high;
  const int32_t *const bias = layer->narrow_bias + first, *const mantissas = layer->mantissas + first;
  const int8_t* const shifts = layer->shifts + first;
  const co_lanes zero_point = co_lanes_of(layer->output_zero_point);
  for (int32_t i = 0; i < outputs; i += CO_LANES) {
    const co_lanes sum = co_lanes_load(sums + i) + co_lanes_load(bias + i);
    const co_lanes mantissa = co_lanes_load(mantissas + i), shift = co_lanes_load_s8(shifts + i);
    const co_lanes scaled = requantization == CO_REQUANTIZE_WIDE   ? co_lanes_requantize_wide(sum, mantissa, shift)
                            : requantization == CO_REQUANTIZE_ONCE ? co_lanes_requantize_once(sum, mantissa, shift)
                                                                   : co_lanes_requantize(sum, mantissa, shift);
    co_lanes_store_s16(output + i, co_lanes_clamp(scaled, low, high) + zero_point, outputs - i);
  }
}

/* Rescales the sums of one group, whose arrays start at `first`. */
CO_OUTLINE void co_finish_s16(const co_s16_layer* layer, int32_t first, const int32_t* sums, int16_t* output) {
  if (!layer->narrow_bias) {
    for (int32_t i = 0; i < layer->outputs; ++i) output[i] = co_finish_wide_sum(layer, first + i, sums[i]);
  } else if (layer->requantization == CO_REQUANTIZE_WIDE) { /* The usual case gets a loop of its own. */
    co_finish_narrow_sums(layer, CO_REQUANTIZE_WIDE, first, sums, output);
  } else {
    co_finish_narrow_sums(layer, layer->requantization, first, sums, output);
  }
}

static inline void co_vector_s16(const co_s16_layer* layer, int32_t group, const int16_t* x, int16_t* output,
                                 int32_t* sums) {
  const int32_t rows = co_padded(layer->outputs), first = group * rows, depth = layer->depth;
  const int8_t* const weights = layer->weights + first * co_padded(depth);
  if (!layer->splits) {
    co_matvec_s16(weights, rows, depth, x, NULL, sums, sums + rows);
    co_finish_s16(layer, first, sums, output);
    return;
  }
  int32_t* const high_sums = sums + rows;
  int16_t* const part = (int16_t*)(high_sums + rows);
  for (int32_t k = 0; k < depth; ++k) part[k] = (int16_t)(x[k] & 255);
  co_matvec_s16(weights, rows, depth, part, NULL, sums, part + co_padded(depth));
  for (int32_t k = 0; k < depth; ++k) part[k] = (int16_t)(x[k] >> 8);
  co_matvec_s16(weights, rows, depth, part, NULL, high_sums, part + co_padded(depth));
  for (int32_t i = 0; i < layer->outputs; ++i)
    output[i] = co_finish_wide_sum(layer, first + i, (int64_t)high_sums[i] * 256 + sums[i]);
}

static inline void co_dense_s16(const co_s16_layer* layer, const int16_t* input, int16_t* output, int32_t rows,
                                void* scratch) {
  for (int32_t row = 0; row < rows; ++row)
    co_vector_s16(layer, 0, input + row * layer->depth, output + row * layer->outputs, (int32_t*)scratch);
}

static inline void co_conv_s16(const co_s16_layer* layer, const int16_t* image, int16_t* output, int32_t first,
                               int32_t pixels, void* scratch) {
  int32_t* const sums = (int32_t*)scratch + co_padded(layer->depth) / 2;
  for (int32_t pixel = first; pixel < first + pixels; ++pixel) {
    for (int32_t group = 0; group < layer->window.groups; ++group, output += layer->outputs)
      co_vector_s16(layer, group, (const int16_t*)co_patch(&layer->window, image, 2, pixel, group, 0, scratch), output,
                    sums);
  }
}

static inline void co_depthwise_s16(const co_s16_layer* layer, const int16_t* image, int16_t* output, int32_t first,
                                    int32_t pixels, void* scratch) {
  co_depthwise_int filter =
      co_start_depthwise(&layer->window, image, 2, 0, layer->outputs, layer->weights, NULL, scratch);
  for (int32_t pixel = first; pixel < first + pixels; ++pixel, output += layer->outputs) {
    co_depthwise_pixel(&filter, pixel);
    co_finish_s16(layer, 0, filter.sums, output);
  }
}

#endif
