/* Dense layers and convolutions in int8, in TFLite's arithmetic. */
#ifndef CIRCLEOPT_LAYERS_S8_H
#define CIRCLEOPT_LAYERS_S8_H

#include "depthwise_int.h"
#include "lanes.h"
#include "matvec_int.h"
#include "window.h"

#if defined(CO_HELIUM)
#include "../cortex_m/finish_helium.h"
#elif defined(CO_DSP)
#include "../cortex_m/finish_dsp.h"
#endif

/* A dense layer has no window, and one group. The arrays of each group are padded to a multiple of four outputs. */
typedef struct {
  co_window window;
  int32_t outputs; /* Of one group. */
  int32_t depth;   /* The weights of one output. */
  const int8_t* weights;
  const int32_t* bias; /* Less the input's zero point times the sum of the weights. */
  const int32_t* mantissas;
  const int8_t* shifts;
  int32_t scales_down; /* Every shift is negative, as it nearly always is, which allows shorter code. */
  int32_t input_zero_point;
  int32_t output_zero_point;
  int32_t low; /* The activation's limits, less the output's zero point. */
  int32_t high;
} co_s8_layer;

/* Rescales the sums of one group, whose arrays start at `first`. */
CO_INLINE void co_finish_s8(const co_s8_layer* layer, int32_t first, int rounds_once, const int32_t* sums,
                            int8_t* output) {
  const int32_t outputs = layer->outputs, low = layer->low, high = layer->high;
  const int32_t* const mantissas = layer->mantissas + first;
  const int8_t* const shifts = layer->shifts + first;
#if defined(CO_HELIUM) || defined(CO_DSP)
  if (layer->scales_down) {
    co_scale_down_s8(rounds_once, sums, mantissas, shifts, outputs, low, high, layer->output_zero_point, output);
    return;
  }
#endif
  const co_lanes zero_point = co_lanes_of(layer->output_zero_point);
  for (int32_t i = 0; i < outputs; i += CO_LANES) {
    const co_lanes sum = co_lanes_load(sums + i), mantissa = co_lanes_load(mantissas + i);
    const co_lanes shift = co_lanes_load_s8(shifts + i);
    const co_lanes scaled =
        rounds_once ? co_lanes_requantize_once(sum, mantissa, shift) : co_lanes_requantize(sum, mantissa, shift);
    co_lanes_store_s8(output + i, co_lanes_clamp(scaled, low, high) + zero_point, outputs - i);
  }
}

CO_OUTLINE void co_finish_conv_s8(const co_s8_layer* layer, int32_t first, const int32_t* sums, int8_t* output) {
  co_finish_s8(layer, first, 0, sums, output);
}

static inline void co_dense_s8(const co_s8_layer* layer, const int8_t* input, int8_t* output, int32_t rows,
                               void* scratch) {
  const int32_t padded = co_padded(layer->outputs);
  int32_t* const sums = (int32_t*)scratch;
  for (int32_t row = 0; row < rows; ++row) {
    co_matvec_s8(layer->weights, padded, layer->depth, input + row * layer->depth, layer->bias, sums, sums + padded);
    co_finish_s8(layer, 0, 1, sums, output + row * layer->outputs);
  }
}

static inline void co_conv_s8(const co_s8_layer* layer, const int8_t* image, int8_t* output, int32_t first,
                              int32_t pixels, void* scratch) {
  const int32_t rows = co_padded(layer->outputs), depth = layer->depth;
  int32_t* const sums = (int32_t*)scratch + co_padded(depth) / 4;
  for (int32_t pixel = first; pixel < first + pixels; ++pixel) {
    for (int32_t group = 0; group < layer->window.groups; ++group, output += layer->outputs) {
      const int32_t row = group * rows;
      const int8_t* x =
          (const int8_t*)co_patch(&layer->window, image, 1, pixel, group, layer->input_zero_point, scratch);
      co_matvec_s8(layer->weights + row * co_padded(depth), rows, depth, x, layer->bias + row, sums, sums + rows);
      co_finish_conv_s8(layer, row, sums, output);
    }
  }
}

static inline void co_depthwise_s8(const co_s8_layer* layer, const int8_t* image, int8_t* output, int32_t first,
                                   int32_t pixels, void* scratch) {
  co_depthwise_int filter = co_start_depthwise(&layer->window, image, 1, layer->input_zero_point, layer->outputs,
                                               layer->weights, layer->bias, scratch);
  for (int32_t pixel = first; pixel < first + pixels; ++pixel, output += layer->outputs) {
    co_depthwise_pixel(&filter, pixel);
    co_finish_conv_s8(layer, 0, filter.sums, output);
  }
}

#endif
