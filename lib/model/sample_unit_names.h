/* lib/model/sample_unit_names.h: how our Chrome JSON spells each `enum sample_unit`. */
#pragma once

#define SAMPLE_UNIT_NAMES ((const char *const[]){ "ticks", "time", "count", "bytes", NULL })
