#pragma once

#include "TH.h"
