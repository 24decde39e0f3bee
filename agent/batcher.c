#include "agent/batcher.h"
