/* One row of a matrix product. The steps say how each operand is stored, so either may be transposed. */
#ifndef CIRCLEOPT_MATMUL_H
#define CIRCLEOPT_MATMUL_H

#include "product.h"

typedef struct {
  co_product product;
  int32_t depth, columns;
  int32_t left_step;                           /* Along the row. */
  int32_t right_depth_step, right_column_step; /* Of the matrix. */
} co_matmul_params;

static inline void co_matmul_row(const co_matmul_params* p, const void* row, const void* matrix, const float* bias,
                                 void* y) {
  const co_strided left = {row, 0, p->left_step};
  for (int32_t column = 0; column < p->columns; ++column) {
    const co_strided right = {matrix, column * p->right_column_step, p->right_depth_step};
    co_product_sum sum = {0, 0};
    co_product_add(&p->product, &sum, left, right, p->depth);
    co_product_store(&p->product, sum, column, bias, y, column);
  }
}

#endif
