// torch used to put its THC folder on the include path.
#pragma once

#include "THC/THC.h"
