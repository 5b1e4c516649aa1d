/* For functions whose parameters changed. C++ gets an overload. C gets another function, and then a macro for its name. */
#pragma once

#ifdef __cplusplus
#define ARCHSEL_OLD(name) name
#define ARCHSEL_OR(value) = value
#define ARCHSEL_NULL nullptr
#else
#define ARCHSEL_OLD(name) archsel_##name
#define ARCHSEL_OR(value)
#define ARCHSEL_NULL 0
#endif
