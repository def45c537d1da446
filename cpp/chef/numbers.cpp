#include "chef/numbers.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstring>

#include "ir/constants.h"

namespace circleopt::recipe {
namespace {

std::string lower(std::string_view word) {
  std::string out(word);
  for (char& c : out) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return out;
}

std::string excerpt(std::string_view word) { return quote(word.substr(0, 40)); }

// Removes blanks and the sign from `word`, and tells whether it was a minus.
bool take_sign(std::string_view& word) {
  while (word.starts_with(' ')) word.remove_prefix(1);
  while (word.ends_with(' ')) word.remove_suffix(1);
  const bool negative = word.starts_with('-');
  if (negative || word.starts_with('+')) word.remove_prefix(1);
  return negative;
}

template <class T, class... Base>
std::errc read_whole(std::string_view word, T& value, Base... base) {
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, base...);
  return end == word.data() + word.size() && !word.starts_with('-') ? error : std::errc::invalid_argument;
}

// The bits of an integer from -`below` to `above`.
uint64_t parse_between(std::string_view whole, uint64_t below, uint64_t above) {
  std::string_view word = whole;
  const bool negative = take_sign(word), hex = word.starts_with("0x") || word.starts_with("0X");
  uint64_t magnitude = 0;
  std::errc error = hex ? read_whole(word.substr(2), magnitude, 16) : read_whole(word, magnitude, 10);
  if (double real = 0; error == std::errc::invalid_argument && read_whole(word, real) == std::errc() &&
                       real == std::floor(real) && real <= 0x1p53) {
    magnitude = static_cast<uint64_t>(real);
    error = {};
  }
  if (error == std::errc::invalid_argument) fail(excerpt(whole), " is not an integer");
  if (error != std::errc() || magnitude > (negative ? below : above))
    fail(excerpt(whole), " is outside the range ", below ? "-" : "", below, " to ", above);
  return negative ? -magnitude : magnitude;
}

template <class... Arguments>
std::string digits_of(Arguments... arguments) {
  char digits[40];
  return {digits, std::to_chars(digits, digits + sizeof digits, arguments...).ptr};
}

}  // namespace

int64_t parse_integer(std::string_view word, int64_t minimum, int64_t maximum) {
  return static_cast<int64_t>(parse_between(word, -static_cast<uint64_t>(minimum), maximum));
}

bool parse_bool(std::string_view word) {
  const std::string plain = lower(word);
  if (plain == "true" || plain == "t" || plain == "1") return true;
  if (plain == "false" || plain == "f" || plain == "0") return false;
  fail(excerpt(word), " is neither true nor false");
}

float parse_float(std::string_view word) {
  return std::bit_cast<float>(static_cast<uint32_t>(NumberFormat::of(TensorType::FLOAT32)->parse(word)));
}

std::string format_float(float value) {
  return NumberFormat::of(TensorType::FLOAT32)->format(std::bit_cast<uint32_t>(value));
}

std::optional<NumberFormat> NumberFormat::of(TensorType type) {
  using enum TensorType;
  if (!bit_width(type) || type == FLOAT8_E4M3FN || type == FLOAT8_E5M2) return std::nullopt;
  NumberFormat format;
  format.per_element = type == COMPLEX64 || type == COMPLEX128 ? 2 : 1;
  format.type_ = type = type == COMPLEX64 ? FLOAT32 : type == COMPLEX128 ? FLOAT64 : type;
  format.bits = bit_width(type);
  format.fraction_bits_ = type == FLOAT64 ? 52 : type == FLOAT32 ? 23 : type == FLOAT16 ? 10 : type == BFLOAT16 ? 7 : 0;
  format.is_signed_ = type == INT2 || type == INT4 || type == INT8 || type == INT16 || type == INT32 || type == INT64;
  return format;
}

uint64_t NumberFormat::parse(std::string_view word) const {
  if (is_float()) return parse_real(word);
  if (type_ == TensorType::BOOL) return parse_bool(word);
  return parse_between(word, is_signed_ ? largest_integer() + 1 : 0, largest_integer()) & mask();
}

uint64_t NumberFormat::parse_real(std::string_view whole) const {
  std::string_view word = whole;
  const uint64_t sign = uint64_t{take_sign(word)} << (bits - 1);
  if (!word.empty() && std::isalpha(static_cast<unsigned char>(word[0]))) {
    const std::string name = lower(word);
    if (name == "inf" || name == "infinity") return sign | infinity();
    if (name == "nan") return sign | infinity() | (fraction_mask() / 2 + 1);
    if (name.starts_with("nan(") && name.ends_with(')'))
      if (const uint64_t payload = parse_between(name.substr(4, name.size() - 5), 0, fraction_mask()))
        return sign | infinity() | payload;
    fail(excerpt(whole), " is not a number");
  }
  if (word.ends_with('f') || word.ends_with('F')) word.remove_suffix(1);
  // Rounding to a double first could give another float.
  if (float single = 0; bits == 32 && read_whole(word, single) == std::errc())
    return sign | std::bit_cast<uint32_t>(single);
  double real = 0;
  const std::errc error = read_whole(word, real);
  if (error == std::errc::invalid_argument) fail(excerpt(whole), " is not a number");
  if (error != std::errc() || real > 2 * value(infinity() - 1) || round(real) == infinity())
    fail(excerpt(whole), " is outside the range of ", type_);
  return sign | round(real);
}

std::string NumberFormat::format(uint64_t number) const {
  if (is_float()) return format_real(number);
  return is_signed_ && number > largest_integer() ? "-" + std::to_string(-number & mask()) : std::to_string(number);
}

std::string NumberFormat::format_real(uint64_t number) const {
  const uint64_t magnitude = number & mask() >> 1, payload = number & fraction_mask();
  if (magnitude >= infinity()) {
    const std::string sign = magnitude == number ? "" : "-";
    if (payload == 0) return sign + "inf";
    return payload == fraction_mask() / 2 + 1 ? sign + "nan" : sign + "nan(0x" + digits_of(payload, 16) + ")";
  }
  if (bits == 64) return digits_of(value(number));
  // Five digits tell any two 16-bit floats apart.
  return bits == 32 ? digits_of(static_cast<float>(value(number)))
                    : digits_of(value(number), std::chars_format::general, 5);
}

uint64_t NumberFormat::round(double real) const {
  if (bits == 64) return std::bit_cast<uint64_t>(real);
  const auto single = std::bit_cast<uint32_t>(static_cast<float>(real));
  if (type_ == TensorType::FLOAT16) return float_to_half(std::bit_cast<float>(single));
  return bits == 32 ? single : (single + 0x7fff + (single >> 16 & 1)) >> 16;
}

uint64_t NumberFormat::clip(double real) const {
  if (is_float()) return round(std::clamp(real, -value(infinity() - 1), value(infinity() - 1)));
  const auto maximum = static_cast<double>(largest_integer());
  if (real >= maximum) return largest_integer();
  if (!is_signed_) return real > 0 ? static_cast<uint64_t>(real) : 0;
  return static_cast<int64_t>(std::max(real, -maximum - 1)) & mask();
}

double NumberFormat::value(uint64_t number) const {
  if (!is_float())
    return is_signed_ && number > largest_integer() ? -static_cast<double>(-number & mask())
                                                    : static_cast<double>(number);
  if (bits == 64) return std::bit_cast<double>(number);
  if (type_ == TensorType::FLOAT16) return half_to_float(static_cast<uint16_t>(number));
  return std::bit_cast<float>(static_cast<uint32_t>(number << (32 - bits)));
}

uint64_t NumberFormat::get(const uint8_t* data, size_t index) const {
  uint64_t number = 0;
  std::memcpy(&number, data + index * bits / 8, bytes_for(1));
  return number >> index * bits % 8 & mask();
}

void NumberFormat::put(uint8_t* data, size_t index, uint64_t number) const {
  if (bits < 8) {
    data[index * bits / 8] |= number << index * bits % 8;
  } else {
    std::memcpy(data + index * bits / 8, &number, bits / 8);
  }
}

}  // namespace circleopt::recipe
