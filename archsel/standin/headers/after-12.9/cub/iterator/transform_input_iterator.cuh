#include "../../../names/cub_iterators.h"
