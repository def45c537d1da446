/* The tuned kernels for desktop, server and phone processors: a recurrent layer, and a float matmul.
 *
 * Weights are packed once, into the caller's memory, and a run reads them only. So any number of threads may run one
 * packed layer, each with its own scratch memory. Nothing here allocates, throws or starts a thread.
 */
#ifndef CIRCLEOPT_SIMD_H
#define CIRCLEOPT_SIMD_H

#include <stddef.h>

#include "portable/recurrent_cell.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Packed weights and scratch memory start at a multiple of this, and their sizes are multiples of it. */
#define CO_SIMD_ALIGNMENT 64

/* The kernels for one instruction set. */
typedef struct co_simd_variant co_simd_variant;

/* The variants that this processor can run, best first, and then NULL. The last is "reference", the plain twin. */
const co_simd_variant* co_simd_variant_at(int index);
/* NULL if this processor has no variant of that name. */
const co_simd_variant* co_simd_find_variant(const char* name);
const char* co_simd_variant_name(const co_simd_variant* variant);

/* The caller's threads. `run` calls task(argument, i) for each i below `tasks`, in any order and on any threads, and
 * returns when all are done. `tasks` is at most `count`. Where a pointer to this is NULL, there is one thread. */
typedef struct {
  int count;
  void (*run)(void* context, int64_t tasks, void (*task)(void* argument, int64_t index), void* argument);
  void* context;
} co_simd_threads;

typedef enum { CO_WEIGHTS_FLOAT32, CO_WEIGHTS_FLOAT16, CO_WEIGHTS_INT8 } co_weight_type;

/* One gate's share of W or of U. No pointer needs to be aligned. */
typedef struct {
  const void* weights; /* [units, depth] */
  const void* bias;    /* `units` floats, or NULL */
  const float* scales; /* For int8 weights: one scale, or one for each unit. */
  bool scale_per_unit;
} co_simd_gate;

typedef struct {
  co_weight_type type;
  co_simd_gate gates[4];
} co_simd_weights;

/* A matmul with int8 weights first rounds each float row to 8 bits over its own range, as LiteRT's kernels do. */
typedef struct {
  co_recurrent_cell cell;
  co_simd_weights input;
  co_simd_weights recurrent;
  bool asymmetric_quantize_inputs; /* That range runs from the minimum to the maximum, and not around zero. */
} co_simd_layer_source;

/* Cuts a matrix [gates * units, depth] into its gates. `scale_count` is 1 or the number of rows. */
co_simd_weights co_simd_split_gates(const co_recurrent_cell* cell, int64_t depth, co_weight_type type,
                                    const void* weights, const void* bias, const float* scales, int64_t scale_count);

typedef struct co_simd_layer co_simd_layer;

/* 0 if the layer is not supported: it has no inputs or no units, or more than 2^24 (2^16 with int8 weights). */
size_t co_simd_layer_bytes(const co_simd_variant* variant, const co_simd_layer_source* source);
/* The result lives in `memory`, which must not move. `source` is no longer needed. */
const co_simd_layer* co_simd_pack_layer(const co_simd_variant* variant, const co_simd_layer_source* source,
                                        void* memory);

typedef struct {
  const float* initial; /* [batch, units], or NULL for zeros */
  bool broadcast;       /* `initial` is one row, for the whole batch. */
  float* final;         /* [batch, units], or NULL. It may be `initial`, unless that is broadcast. */
} co_simd_state;

typedef struct {
  int64_t steps;
  int64_t batch;
  const float* input;
  const uint8_t* mask; /* If the cell has one. */
  float* sequence;     /* May be NULL. */
  co_simd_state hidden;
  co_simd_state cell; /* LSTM. */
  /* May be NULL. A long run calls it now and then, on any of its threads, and gives up once it returns true. */
  bool (*is_cancelled)(void* context);
  void* cancel_context;
} co_simd_call;

/* It does not grow with the number of steps past 128, nor with the batch past 32 rows for each thread. */
size_t co_simd_scratch_bytes(const co_simd_layer* layer, int64_t steps, int64_t batch, const co_simd_threads* threads);
void co_simd_run(const co_simd_layer* layer, const co_simd_call* call, void* scratch, const co_simd_threads* threads);

/* The right-hand side of a matmul. */
typedef struct co_simd_matrix co_simd_matrix;

size_t co_simd_matrix_bytes(const co_simd_variant* variant, int64_t outputs, int64_t depth);
/* Element (output n, depth k) is weights[n * output_stride + k * depth_stride]. */
const co_simd_matrix* co_simd_pack_matrix(const co_simd_variant* variant, const float* weights, int64_t outputs,
                                          int64_t depth, int64_t output_stride, int64_t depth_stride, void* memory);
/* y[r, n] = sum over k of x[r, k] * element(n, k). The strides are those of a row. */
void co_simd_multiply(const co_simd_matrix* matrix, const float* x, int64_t rows, int64_t x_stride, float* y,
                      int64_t y_stride, const co_simd_threads* threads);

#ifdef __cplusplus
}
#endif

#endif
