// Lets AT_DISPATCH take tensor.type() again. It is a template, so that it includes nothing before the source does.
#pragma once

namespace detail {
template <class Properties>
auto scalar_type(const Properties& properties) -> decltype(properties.scalarType()) {
  return properties.scalarType();
}
}  // namespace detail
