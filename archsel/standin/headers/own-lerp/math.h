// <math.h> as it was before C++20, which put std::lerp into the global namespace too. std::lerp itself stays.
#pragma GCC system_header

#if defined(__cplusplus) && !defined(ARCHSEL_OWN_LERP)
#define ARCHSEL_OWN_LERP
extern "C++" {
#include <cmath>
namespace std {
struct archsel_in_place_of_lerp;
}
}
#define lerp archsel_in_place_of_lerp
#include_next <math.h>
#undef lerp
#else
#include_next <math.h>
#endif
