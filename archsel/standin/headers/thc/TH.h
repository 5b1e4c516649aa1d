#pragma once

#include "TH/TH.h"
