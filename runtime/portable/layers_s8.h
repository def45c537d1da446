/* Dense layers and convolutions in int8, in TFLite's arithmetic. */
#ifndef CIRCLEOPT_LAYERS_S8_H
#define CIRCLEOPT_LAYERS_S8_H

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
#if defined(CO_HELIUM) || defined(CO_DSP)
  if (layer->scales_down) {
    co_scale_down_s8(sums, layer->mantissas + first, layer->shifts + first, layer->outputs, layer->low, layer->high,
                     layer->output_zero_point, output);
    return;
  }
#endif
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

/* co_depthwise_block gives the sums of CO_DEPTHWISE_BLOCK channels from `channel` on. The weights, the bias and the
 * sums are given from that channel on, and the weights of the next tap are `stride` further. */
#if defined(CO_HELIUM)
#include "../cortex_m/depthwise_helium.h"
#elif defined(CO_DSP)
#include "../cortex_m/depthwise_dsp.h"
#else
enum { CO_DEPTHWISE_BLOCK = 8 };

CO_INLINE void co_depthwise_block(const void* const* taps, int32_t count, int32_t channel, const int8_t* weights,
                                  int32_t stride, const int32_t* bias, int32_t* sums) {
  int32_t block[CO_DEPTHWISE_BLOCK];
  for (int32_t i = 0; i < CO_DEPTHWISE_BLOCK; ++i) block[i] = bias[i];
  for (int32_t tap = 0; tap < count; ++tap, weights += stride)
    for (int32_t i = 0; i < CO_DEPTHWISE_BLOCK; ++i) block[i] += ((const int8_t*)taps[tap])[channel + i] * weights[i];
  for (int32_t i = 0; i < CO_DEPTHWISE_BLOCK; ++i) sums[i] = block[i];
}
#endif

/* The weights are [depth, padded outputs], where the depth is the number of taps. The scratch memory starts with a
 * pointer for each tap, in 8 bytes on any machine. A tap in the padding points at a pixel of zero points. */
static inline void co_depthwise_s8(const co_s8_layer* layer, const int8_t* image, int8_t* output, int32_t first,
                                   int32_t pixels, void* scratch) {
  const int32_t outputs = layer->outputs, padded = co_padded(outputs), count = layer->depth;
  const int32_t channels = layer->window.channels, copies = outputs / channels;
  const void** const taps = (const void**)scratch;
  int32_t* const sums = (int32_t*)scratch + 2 * count;
  memset(sums + padded, layer->input_zero_point, (size_t)channels);
  for (int32_t pixel = first; pixel < first + pixels; ++pixel, output += outputs) {
    co_list_taps(&layer->window, image, 1, pixel, sums + padded, taps);
    if (copies == 1 && outputs >= CO_DEPTHWISE_BLOCK) {
      for (int32_t next = 0; next < outputs; next += CO_DEPTHWISE_BLOCK) {
        /* The last block overlaps the one before it, so that none is partial. */
        const int32_t i = next < outputs - CO_DEPTHWISE_BLOCK ? next : outputs - CO_DEPTHWISE_BLOCK;
        co_depthwise_block(taps, count, i, layer->weights + i, padded, layer->bias + i, sums + i);
      }
    } else {
      for (int32_t i = 0; i < outputs; ++i) {
        int32_t sum = layer->bias[i];
        for (int32_t tap = 0; tap < count; ++tap)
          sum += ((const int8_t*)taps[tap])[i / copies] * layer->weights[tap * padded + i];
        sums[i] = sum;
      }
    }
    co_finish_conv_s8(layer, 0, sums, output);
  }
}

#endif
