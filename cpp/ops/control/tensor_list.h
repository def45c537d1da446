// The names of TensorFlow's tensor-list operators, as the converter leaves them when it may use Flex.
#pragma once

#include <string_view>

namespace circleopt {

constexpr std::string_view kListReserve = "FlexTensorListReserve";        // (element shape, length)
constexpr std::string_view kListFromTensor = "FlexTensorListFromTensor";  // (tensor, element shape)
constexpr std::string_view kListSetItem = "FlexTensorListSetItem";        // (list, index, item)
constexpr std::string_view kListGetItem = "FlexTensorListGetItem";        // (list, index, element shape)
constexpr std::string_view kListStack = "FlexTensorListStack";            // (list, element shape)

}  // namespace circleopt
