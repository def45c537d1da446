// Strided views of dense arrays, and the one loop that walks them: it serves copies, broadcasting and reductions.
#pragma once

#include <array>
#include <initializer_list>

#include "ir/shape.h"

namespace circleopt {

// Where the elements of a static shape lie in an array. Strides and offsets count elements.
struct View {
  explicit View(Shape dense);

  // `size` indices of an axis, `step` apart from `begin` on. The caller has checked that they exist.
  View& narrow(size_t axis, int64_t begin, int64_t size, int64_t step = 1);
  View& permute(const std::vector<int64_t>& order);
  View& broadcast_to(const Shape& target);

  Shape shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;
};

// Walks up to four views of one shape in step, in rows that are as long as their strides allow.
class Walk {
 public:
  using Offsets = std::array<int64_t, 4>;  // one for each view

  Walk(std::initializer_list<View> views);

  int64_t length() const { return row_.size; }
  int64_t step(size_t view) const { return row_.strides[view]; }  // within a row

  // Calls visit(offsets) for the start of each row.
  template <class Visit>
  void rows(Visit visit) const {
    if (row_.size == 0) return;
    int64_t index[64];  // the axes that are left have two indices or more, and their product fits 64 bits
    for (size_t axis = 0; axis < outer_.size(); ++axis) index[axis] = 0;
    Offsets at = start_;
    do visit(at);
    while (!outer_.empty() && advance(index, at));
  }

  // Calls visit(offsets) for each element.
  template <class Visit>
  void elements(Visit visit) const {
    rows([&](Offsets at) {
      for (int64_t left = row_.size; left > 0; --left) {
        visit(at);
        for (size_t view = 0; view < at.size(); ++view) at[view] += row_.strides[view];
      }
    });
  }

 private:
  struct Axis {
    int64_t size = 1;
    Offsets strides = {};
  };
  bool advance(int64_t* index, Offsets& at) const;

  Axis row_;
  std::vector<Axis> outer_;  // innermost first
  Offsets start_ = {};
};

// Copies the elements of a walk's first view to its second.
void copy_walk(const Walk& walk, size_t element_bytes, const void* from, void* to);

// Sets `count` elements to the one at `element`.
void fill_elements(const void* element, size_t element_bytes, int64_t count, void* to);

}  // namespace circleopt
