// TH's checks, in today's torch. Its tensors and its BLAS have no equivalent, so they stay errors.
#pragma once

#include <c10/util/Exception.h>

#include <cstdio>
#include <string>

namespace archsel_th {
inline std::string formatted(const char* text) { return text; }

template <class... Values>
std::string formatted(const char* format, Values... values) {
  char text[2048];
  std::snprintf(text, sizeof text, format, values...);
  return text;
}
}  // namespace archsel_th

#define THError(...) TORCH_CHECK(false, ::archsel_th::formatted(__VA_ARGS__))
#define THAssert(condition) TORCH_CHECK(condition, "Assertion `" #condition "' failed.")
#define THArgCheck(condition, argument, ...) \
  TORCH_CHECK(condition, "invalid argument ", argument, ": ", ::archsel_th::formatted(__VA_ARGS__))
