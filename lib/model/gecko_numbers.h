/* lib/model/gecko_numbers.h: the values that the Firefox reader and writer agree on. */
#pragma once

enum gecko_phase {
	GECKO_PHASE_INSTANT,
	GECKO_PHASE_INTERVAL,
	GECKO_PHASE_START,
	GECKO_PHASE_END
};
