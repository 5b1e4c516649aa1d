"""A standard, Thrust or CUB header that others used to include | that header"""

from __future__ import annotations

from collections.abc import Iterator

from ..eras import era_of
from ..failure import Failure
from ..repair import Repair, Site

_OF_C = {
    "cassert": "assert",
    "cfloat": "FLT_MAX FLT_MIN FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON",
    "climits": "INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN ULONG_MAX LLONG_MAX ULLONG_MAX CHAR_BIT",
    "cstdint": """int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t SIZE_MAX
        INT32_MAX INT64_MAX UINT32_MAX UINT64_MAX""",
    "cstdio": "printf fprintf sprintf snprintf stderr stdout FILE",
    "cstdlib": "malloc calloc exit atoi atof rand srand EXIT_FAILURE EXIT_SUCCESS",
    "cstring": "memcpy memset memcmp memmove strlen strcmp strncmp strcpy strncpy strerror",
    "ctime": "clock_t time_t CLOCKS_PER_SEC",
}
_OF_STD = {
    "algorithm": "sort stable_sort find find_if fill transform min_element max_element any_of all_of for_each reverse",
    "array": "array",
    "atomic": "atomic",
    "chrono": "chrono",
    "cmath": "sqrt pow exp log floor ceil fabs isnan isinf isfinite",
    "functional": "function bind",
    "iomanip": "setw setprecision setfill",
    "iostream": "cout cerr endl",
    "limits": "numeric_limits",
    "map": "map",
    "memory": "unique_ptr shared_ptr make_unique make_shared",
    "mutex": "mutex lock_guard unique_lock",
    "numeric": "accumulate iota partial_sum",
    "optional": "optional nullopt",
    "stdexcept": "runtime_error logic_error invalid_argument out_of_range",
    "string": "string to_string stoi",
    "thread": "thread this_thread",
    "tuple": "tuple tie make_tuple",
    "unordered_map": "unordered_map",
    "utility": "exchange",
    "vector": "vector",
}
_OF_THRUST = {
    "binary_search": "lower_bound upper_bound binary_search",
    "copy": "copy copy_if copy_n",
    "count": "count count_if",
    "device_ptr": "device_ptr device_pointer_cast",
    "device_vector": "device_vector",
    "distance": "distance",
    "execution_policy": "device host seq",
    "extrema": "min max min_element max_element minmax_element",
    "fill": "fill fill_n",
    "for_each": "for_each for_each_n",
    "functional": "plus minus multiplies maximum minimum greater less equal_to",
    "gather": "gather",
    "host_vector": "host_vector",
    "iterator/constant_iterator": "constant_iterator make_constant_iterator",
    "iterator/counting_iterator": "counting_iterator make_counting_iterator",
    "iterator/discard_iterator": "discard_iterator make_discard_iterator",
    "iterator/permutation_iterator": "permutation_iterator make_permutation_iterator",
    "iterator/reverse_iterator": "reverse_iterator make_reverse_iterator",
    "iterator/transform_iterator": "transform_iterator make_transform_iterator",
    "iterator/zip_iterator": "zip_iterator make_zip_iterator",
    "pair": "pair make_pair",
    "partition": "partition stable_partition",
    "reduce": "reduce reduce_by_key",
    "remove": "remove remove_if remove_copy_if",
    "scan": "inclusive_scan exclusive_scan inclusive_scan_by_key exclusive_scan_by_key",
    "scatter": "scatter",
    "sequence": "sequence",
    "sort": "sort sort_by_key stable_sort stable_sort_by_key is_sorted",
    "transform": "transform transform_if",
    "transform_reduce": "transform_reduce",
    "tuple": "tuple make_tuple get tie",
    "unique": "unique unique_by_key unique_copy",
}
NAMES = {
    **{name: header for header, names in _OF_C.items() for name in names.split()},
    **{f"std::{name}": header for header, names in _OF_C.items() for name in names.split() if name.islower()},
    **{f"std::{name}": header for header, names in _OF_STD.items() for name in names.split()},
    **{f"thrust::{name}": f"thrust/{header}.h" for header, names in _OF_THRUST.items() for name in names.split()},
}


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    if not site.sources or any(source.endswith(".c") for source in site.sources):
        return
    headers = [header for name, header in NAMES.items() if _is_undeclared(failure, name)]
    names_cub = any("cub" in error.names for error in failure.errors)
    if failure.is_nvcc and names_cub and not era_of(failure):
        headers.append("cub/cub.cuh")
    for header in dict.fromkeys(headers):
        yield Repair(f"<{header}> is used and not included", "include it", ("-include", header))


def _is_undeclared(failure: Failure, name: str) -> bool:
    """Such an error quotes the name and its scope, and nothing else."""
    return any(error.names in ({name}, set(name.split("::"))) for error in failure.errors)
