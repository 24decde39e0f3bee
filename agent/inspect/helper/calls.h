/* What a call instruction calls, and from which source line. */
#pragma once

#include "agent/inspect/helper/origins.h"
#include "proto/message.h"

/* Packs `calls`, as answers.h describes it, for the instruction whose last byte is at `call`. `dwarf` may be NULL. */
void calls_pack(struct packer *packer, struct binary *binary, Dwarf *dwarf, uint64_t call);
